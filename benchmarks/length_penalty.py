"""Choose the `cpu` preset's length penalty: length_penalty.py TATOEBA MULTI30K IWSLT.

The preset trains briefly on each corpus. Each penalty is then scored on validation sentences only.
"""

import statistics
import sys

from common import ROOT, record

from annotated_transformer import Translator, load_corpus, train
from annotated_transformer.translation.scoring import score

PENALTIES = (0.6, 1.0, 1.2, 1.4, 1.8, 2.2)
STEPS, SENTENCES = 900, 1000


def sweep(translator: Translator, pairs: list) -> dict[str, list[float]]:
    """Each penalty's BLEU and chrF without case, and its length as a fraction of the references'."""
    sources, references = zip(*pairs, strict=True)
    results = {"bleu": [], "chrf": [], "length": []}
    for penalty in PENALTIES:
        lines = translator.translate(sources, length_penalty=penalty, on_warning=lambda *_: None)
        scores = score(lines, references, lowercase=True)
        length = len(" ".join(lines).split()) / len(" ".join(references).split())
        for name, value in {"bleu": scores.bleu, "chrf": scores.chrf, "length": length}.items():
            results[name].append(round(value, 2))
    print(results, file=sys.stderr)
    return results


if __name__ == "__main__":
    trained, bundled = {}, {}
    for name, source in zip(("Tatoeba", "Multi30k", "IWSLT"), sys.argv[1:], strict=True):
        corpus = load_corpus(source)
        pairs = list(corpus.valid)[:: max(1, len(corpus.valid) // SENTENCES)]
        # A finished run is used again. Delete runs/length-penalty to train afresh.
        folder = ROOT / "runs" / "length-penalty" / name
        translator = train(corpus, folder, steps=STEPS, validate_every=STEPS, resume=True)
        trained[name] = sweep(translator, pairs)
        bundled[name] = sweep(Translator.load(), pairs)
    columns = zip(*(results["bleu"] for results in trained.values()), strict=True)
    means = [round(statistics.mean(column), 2) for column in columns]
    record(
        "length_penalty",
        "make bench-length-penalty",
        steps=STEPS,
        penalties=PENALTIES,
        best=PENALTIES[means.index(max(means))],
        mean_bleu=means,
        trained=trained,
        bundled=bundled,
    )
