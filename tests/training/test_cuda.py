"""The CUDA paths, against the CPU. Run this file alone, with ANNOTATED_TRANSFORMER_TEST_CUDA=1."""

from itertools import islice

import own_models as own
import pytest
import torch
from helpers import ROOT, SMALL, TOY, last_state

from annotated_transformer import LanguageModel, ModelFolder, Translator, load_pretrained, train
from annotated_transformer.decoding.speculative import speculate
from annotated_transformer.language.text import Texts

pytestmark = [
    pytest.mark.skipif(
        not torch.cuda.is_available(), reason="needs a GPU, and ANNOTATED_TRANSFORMER_TEST_CUDA=1"
    ),
    pytest.mark.filterwarnings("ignore:Text"),
]
MODELS = {
    "plain": {}, "cpu preset": {"preset": "cpu"}, "bf16": {"precision": "bf16"}, "fp16": {"precision": "fp16"},
    "dilated": {"segment": 4, "positions": "rotary", "ff_chunk": 16},
    "reformer": {"bucket_size": 64, "positions": "axial", "reversible": True, "share_layers": True},
    "gru": {"build": own.Recurrent}, "buffers": {"build": own.stateful}, "attention": {"build": own.nearby},
}  # fmt: skip


def losses(folder):
    return [row["valid_loss"] for row in ModelFolder(folder).metrics() if "valid_loss" in row]


@pytest.mark.parametrize("name", MODELS)
def test_a_gpu_learns_what_a_cpu_does_and_either_can_go_on(corpus, tmp_path, name):
    options = {**SMALL, "dropout": 0.0, "schedule": "noam", "validate_every": 2, **MODELS[name]}
    train(corpus, tmp_path / "cpu", steps=6, device="cpu", **options | {"precision": "fp32"})
    options = {**ModelFolder(tmp_path / "cpu").config()["training"]["options"], **options}
    for steps, device in (2, "cuda"), (4, "cpu"), (6, "cuda"):
        train(corpus, tmp_path / "mixed", resume=True, device=device, **options | {"steps": steps})
    assert losses(tmp_path / "mixed") == pytest.approx(losses(tmp_path / "cpu"), rel=0.01)
    for device in "cpu", "cuda":
        translator = Translator.load(tmp_path / "mixed", device=device, build=options.get("build"))
        assert len(translator.translate(["Der Hund schläft.", "Er"])) == 2
        translator.save(tmp_path / f"saved-{device}", half=True)


def test_a_resumed_run_drops_the_same_units(corpus, tmp_path):
    train(corpus, tmp_path / "whole", steps=4, **SMALL)
    train(corpus, tmp_path / "parts", steps=2, **SMALL)
    train(corpus, tmp_path / "parts", steps=4, resume=True)
    assert last_state(tmp_path / "parts")["random/cuda"].equal(
        last_state(tmp_path / "whole")["random/cuda"]
    )
    assert losses(tmp_path / "parts")[-1] == pytest.approx(losses(tmp_path / "whole")[-1], rel=1e-4)


def test_translations_are_those_of_the_cpu(corpus):
    sources = [source for source, _ in corpus.train]
    assert Translator.load(TOY, device="cuda").translate(sources) == Translator.load(TOY).translate(
        sources
    )


@pytest.mark.parametrize("options", [{}, {"segment": 4}, {"build": own.RecurrentWriter}])
def test_a_language_model_writes_the_same(tmp_path, options):
    train(
        Texts("one two three\n" * 99, "two one\n"),
        tmp_path,
        task="lm",
        steps=20,
        **SMALL,
        **options,
    )
    cpu, gpu = (
        LanguageModel.load(tmp_path, device=d, build=options.get("build")) for d in ("cpu", "cuda")
    )
    assert list(gpu.generate("one", 30, seed=0)) == list(cpu.generate("one", 30, seed=0))


def test_a_pretrained_model_adapts_and_speculates_as_on_the_cpu(tmp_path):
    base, pairs, found = ROOT / "tests" / "adapter_formats" / "base", [("The dog", " sees")], {}
    for device in "cpu", "cuda":
        lm = load_pretrained(base, device=device)
        learned = lm.adapt(pairs, steps=3) + lm.adapt("The dog sees the cat. " * 9, steps=2)
        rounds = speculate(lm.model, lambda text: text[-2:], [5, 0, 7])
        found[device] = learned, list(islice(rounds, 5))
    assert found["cuda"][0] == pytest.approx(found["cpu"][0], rel=0.01)
    assert found["cuda"][1] == found["cpu"][1]
    lm.save_adapter(file := tmp_path / "adapter")
    again = load_pretrained(base, adapter=file).perplexity("The dog sees").perplexity
    assert again == pytest.approx(lm.perplexity("The dog sees").perplexity, rel=1e-3)
