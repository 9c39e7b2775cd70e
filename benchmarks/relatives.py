"""End-to-end inference time of pretrained models in float32, compared with transformers."""

import torch
import transformers
from common import median_seconds, record
from PIL import Image

from annotated_transformer import load_pretrained
from annotated_transformer.book.helpers import STORED
from annotated_transformer.data.synthetic import synthetic_pairs

TEXTS = [english for _, english in synthetic_pairs(256)]
PROMPT = "translate English to German: We missed the last train, so we had to walk home through the rain, and it was long past midnight when we arrived."


def both(name, kind):
    return load_pretrained(name), getattr(transformers, kind).from_pretrained(
        name, dtype=torch.float32
    )


def embed(name):
    (ours, peer), tokenize = (
        both(name, "AutoModel"),
        transformers.AutoTokenizer.from_pretrained(name),
    )

    def theirs():  # in batches of similar length, as ours
        found, order = [], sorted(range(len(TEXTS)), key=lambda i: len(TEXTS[i]))
        for i in range(0, len(order), 32):
            batch = tokenize(
                [TEXTS[k] for k in order[i : i + 32]], padding=True, return_tensors="pt"
            )
            found.append((peer(**batch)[0] * batch.attention_mask[..., None]).sum(dim=1))
        return torch.nn.functional.normalize(torch.cat(found))[torch.tensor(order).argsort()]

    return lambda: ours.embed(TEXTS), theirs


def classify_text(name):
    ours, peer = both(name, "AutoModelForSequenceClassification")
    tokenize, names = transformers.AutoTokenizer.from_pretrained(name), peer.config.id2label

    def theirs(text):
        return names[int(peer(tokenize(text, return_tensors="pt").input_ids).logits.argmax())]

    return lambda: [ours.classify(t)[0].label for t in TEXTS[:20]], lambda: [
        *map(theirs, TEXTS[:20])
    ]


def generate(name):
    ours, peer = both(name, "AutoModelForSeq2SeqLM")
    tokenize = transformers.AutoTokenizer.from_pretrained(name)

    def theirs():
        [ids] = peer.generate(**tokenize(PROMPT, return_tensors="pt"), max_new_tokens=64)
        return tokenize.decode(ids, skip_special_tokens=True)

    return lambda: "".join(ours.generate(PROMPT, 64, temperature=0)), theirs


def transcribe(name):
    (ours, peer), file = both(name, "AutoModelForSpeechSeq2Seq"), STORED / "speech.flac"
    prepare = transformers.AutoProcessor.from_pretrained(name)

    def theirs():  # told the language, since it would run its encoder twice to find it out
        samples = ours.samples(file).numpy()
        features = prepare(samples, sampling_rate=16_000, return_tensors="pt").input_features
        [ids] = peer.generate(features, language="en", task="transcribe")
        return prepare.decode(ids, skip_special_tokens=True).strip()

    return lambda: ours.transcribe(file), theirs


def classify_image(name):
    (ours, peer), file = both(name, "AutoModelForImageClassification"), STORED / "cat.jpg"
    prepare = transformers.ViTImageProcessorPil.from_pretrained(name)

    def theirs():
        logits = peer(**prepare(Image.open(file), return_tensors="pt")).logits
        return peer.config.id2label[int(logits.argmax())]

    return lambda: ours.classify(file)[0].label, theirs


WORK = {
    "sentence-transformers/all-MiniLM-L6-v2": (embed, "embed 256 sentences"),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (
        classify_text,
        "classify 20 sentences",
    ),
    "google-t5/t5-small": (generate, "translate a sentence"),
    "google/flan-t5-small": (generate, "translate a sentence"),
    "openai/whisper-base": (transcribe, "transcribe 5 seconds"),
    "google/vit-base-patch16-224": (classify_image, "classify a picture"),
}


@torch.no_grad()
def measure(name, contenders, work):
    ours, theirs = contenders(name)
    found, expected = ours(), theirs()
    assert torch.allclose(found, expected, atol=1e-5) if contenders is embed else found == expected
    seconds = median_seconds({"ours": ours, "transformers": theirs}, 9)
    return {"work": work, **{who: round(time, 3) for who, time in seconds.items()}}


if __name__ == "__main__":
    seconds = {name: measure(name, *work) for name, work in WORK.items()}
    record(
        "relatives", "make bench-relatives", transformers=transformers.__version__, seconds=seconds
    )
