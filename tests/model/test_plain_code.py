"""An edit to the chapters' code, or a method replaced at run time, changes what the library computes."""

import functools
import importlib
import json
import re
import shutil
import subprocess
import sys
from itertools import islice

import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, SMALL, forward, padded_batch, small_model
from prove import fingerprints
from torch.testing import assert_close

import annotated_transformer as library
from annotated_transformer import (
    Batch,
    Generator,
    InputError,
    LabelSmoothing,
    MultiHeadedAttention,
    Variant,
    beam_search,
    compare,
    make_language_model,
    plain,
    train,
    translation_loss,
)
from annotated_transformer.decoding.cache import KeyValueCache
from annotated_transformer.decoding.sampling import Sampler
from annotated_transformer.fast import rule
from annotated_transformer.language.generate import sampled_tokens
from annotated_transformer.translation.export import export_ctranslate2

pytestmark = pytest.mark.usefixtures("no_picture")
ATTENTION = importlib.import_module("annotated_transformer.model.attention")


@pytest.mark.parametrize("other_processor", [False, True])
def test_the_stored_fingerprints_are_those_of_todays_code(monkeypatch, other_processor):
    monkeypatch.setattr("annotated_transformer.fast.products._CONVOLVE", other_processor)
    assert json.loads(rule.PROVED.read_text("utf-8")) == fingerprints(), "run `make prove`"


PROGRAM = """
import json, sys, tempfile, torch, annotated_transformer as at
from itertools import islice
from annotated_transformer.decoding.sampling import Sampler
from annotated_transformer.language.generate import sampled_tokens
from annotated_transformer.translation.sampled import SampledLoss

sampled = []
def results():
    torch.manual_seed(0)
    model = at.make_model(200, 200, 1, 16, 16, 2, 0.0).double().eval()
    writer = at.Variant(positions="rotary").apply(at.make_language_model(200, 1, 16, 16, 2, 0.0)).double()
    writer.generator.proj.weight.data *= 100
    src = torch.randint(3, 20, (1, 50))
    [best] = at.beam_search(model, src, (src != 0)[:, None], 40, 1, 2, beam=2, forbidden=[2])
    written = list(islice(sampled_tokens(writer, src[0].tolist(), 99, Sampler()), 40))
    loss, estimate = (f(model, at.Batch(src, src), 0.1).item() for f in (at.translation_loss, SampledLoss(torch.ones(200), 64)))
    sampled.append(loss != estimate)
    return {"search": [best.tokens, round(best.score, 3)], "written": written, "loss": round(loss, 6)}

fast = results()
with at.plain():
    print(json.dumps([at.__file__, fast, results(), sampled]))
"""
WINDOW = """    far = (torch.arange(scores.size(-2))[:, None] - torch.arange(scores.size(-1))).abs() > 32
    scores = scores.masked_fill(far, -1e9)
    if mask is None:"""
EDITS = {  # file, old, new, and the results that must change
    "a comment": ("model/attention", "# (..., queries, keys)", "# scores", ""),
    "a window": ("model/attention", "    if mask is None:", WINDOW, "search written loss"),
    "a mask": ("model/masks", "positions[:, None]).unsq", "positions[:, None]).triu(-8).unsq", "search written loss"),
    "a temperature": ("model/transformer", "self.proj(x).log", "(self.proj(x) / 2).log", "search written loss"),
    "a criterion": ("training/label_smoothing", "q * log_p).sum()", "2 * q * log_p).sum()", "loss"),
    "a chunk": ("training/chunked_loss", "    return total", "    return 2 * total", "loss"),
    "a penalty": ("decoding/beam_search", "(5 + length) / 6", "(1 + length) / 2", "search"),
    "a search": ("decoding/beam_search", "total + log_p", "total + log_p / 2", "search"),
}  # fmt: skip


def run_with(folder, *edit):
    shutil.copytree(ROOT / "annotated_transformer", package := folder / "annotated_transformer")
    if edit:
        path = package / f"{edit[0]}.py"
        assert edit[1] in (text := path.read_text("utf-8"))
        path.write_text(text.replace(*edit[1:]), "utf-8")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    where, fast, slow, sampled = json.loads(done.stdout)
    assert where.startswith(str(folder))
    estimates = not edit or not re.search("transformer|training", edit[0])
    assert sampled == [estimates, False]
    return fast, slow, done.stderr


@pytest.fixture(scope="module")
def unedited(tmp_path_factory):
    return run_with(tmp_path_factory.mktemp("unedited"))


@pytest.mark.parametrize("name", EDITS)
def test_an_exported_edit_is_what_runs(tmp_path, unedited, name):
    *edit, expected = EDITS[name]
    fast, slow, said = run_with(tmp_path, *edit)
    assert {key for key in slow if slow[key] != unedited[1][key]} == set(expected.split())
    assert fast == unedited[0] | {key: slow[key] for key in expected.split()}
    assert bool(said) == bool(expected)


def halved(function):
    @functools.wraps(function)
    def mine(first, second, *rest):
        return function(first, second / 2, *rest)

    return mine


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (ATTENTION, "attention"),
        (MultiHeadedAttention, "forward"),
        (MultiHeadedAttention, "attend"),
        (Generator, "forward"),
        (LabelSmoothing, "forward"),
        (torch.nn.Linear, "forward"),
    ],
)
def test_a_method_replaced_after_first_use_is_what_runs(monkeypatch, owner, name):
    model, batch = small_model(200).double(), padded_batch()

    def results():
        [best, *_] = beam_search(model, batch.src, batch.src_mask, 6, 1, 2, beam=2)
        return best.score, translation_loss(model, batch, 0.1).item()

    before = results()
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, halved(getattr(owner, name)))
        after = results()
        with plain():
            assert after == pytest.approx(results())
    assert after[1] != before[1] and (after[0] != before[0] or owner is LabelSmoothing)
    assert results() == before


@pytest.mark.parametrize("options", [{}, {"attention": "dilated", "positions": "rotary"}])
def test_a_cache_given_an_edited_attention_is_right(monkeypatch, options):
    def windowed(query, key, value, mask=None, dropout=None):
        near = torch.arange(query.size(-2))[:, None] - torch.arange(key.size(-2)) < 4
        return library.attention(
            query, key, value, ATTENTION.allowed_pairs(mask, query, key) & near
        )

    model, tokens = (
        Variant(**options).apply(make_language_model(11, 2, 16, 24, 2, 0.0)),
        torch.randint(11, (2, 12)),
    )
    before, cache = model(tokens), KeyValueCache()
    for module in "model.attention", "long.groups":
        monkeypatch.setattr(
            importlib.import_module(f"annotated_transformer.{module}"), "attention", windowed
        )
    assert_close(torch.cat([model(t, cache=cache) for t in tokens.split(1, 1)], 1), model(tokens))
    assert_close(model(tokens)[:, :4], before[:, :4])
    assert not torch.allclose(model(tokens)[:, 4:], before[:, 4:])


def test_a_batch_with_another_mask_is_trained_on():
    class Nearsighted(Batch):
        trg_mask = torch.eye(4, dtype=torch.bool)[None]

    model, batch = small_model(), padded_batch()
    usual = translation_loss(model, batch, 0.0)
    batch.__class__ = Nearsighted
    assert translation_loss(model, batch, 0.0) != usual


def test_a_hook_that_costs_the_cache_is_named_once(toy, capsys):
    expected = toy.translate(["Der Koch sieht das Kind."])
    with plain():
        assert toy.translate(["Der Koch sieht das Kind."]) == expected
    assert capsys.readouterr().err == ""
    toy.model.decoder.layers[0].feed_forward.register_forward_hook(lambda *_: None)
    assert [toy.translate(["Der Koch sieht das Kind."]) for _ in range(2)] == [expected] * 2
    [line] = capsys.readouterr().err.splitlines()
    assert "without the cache" in line and "hook is set on PositionwiseFeedForward" in line


def test_a_hook_on_every_module_is_called():
    model, batch, seen = small_model(), padded_batch(), set()
    with torch.nn.modules.module.register_module_forward_hook(lambda m, *_: seen.add(type(m))):
        translation_loss(model, batch, 0.1)
    assert {Generator, LabelSmoothing} <= seen


def test_plain_enters_no_copy(corpus, tmp_path, toy, monkeypatch):
    monkeypatch.setattr(F, "scaled_dot_product_attention", None)
    monkeypatch.setattr(KeyValueCache, "advance", None)
    monkeypatch.setattr("annotated_transformer.fast.loss._closed_form", None)
    monkeypatch.setattr("annotated_transformer.fast.products.product", None)
    with plain():
        train(corpus, tmp_path, steps=1, scored_tokens=8, precision="bf16", **SMALL)
        assert toy.translate(["Der Koch sieht das Kind."]) == ["The cook sees the child."]
        assert (
            len(
                list(
                    islice(sampled_tokens(make_language_model(9, 1, 8, 8, 2), [5], 9, Sampler()), 3)
                )
            )
            == 3
        )
    with pytest.raises(TypeError, match="NoneType"):
        toy.translate(["Der Koch sieht das Kind."])


def test_an_edited_run_is_another_idea_and_does_not_go_to_ctranslate2(
    corpus, tmp_path, toy, monkeypatch, capsys
):
    train(corpus, tmp_path / "a", steps=2, seed=0, **SMALL)
    monkeypatch.setattr(Generator, "forward", halved(Generator.forward))
    capsys.readouterr()
    train(corpus, tmp_path / "b", steps=2, seed=1, scored_tokens=8, **SMALL | {"batch_tokens": 16})
    assert capsys.readouterr().err.count("because Generator") == 1
    train(corpus, tmp_path / "c", steps=2, seed=1, **SMALL)
    assert len(compare([tmp_path / "a", tmp_path / "c"]).groups) == 2
    with pytest.raises(InputError, match="Generator"):
        export_ctranslate2(toy, tmp_path / "exported")


@pytest.mark.parametrize("edit", [False, True])
def test_a_model_compiles_whole_and_keeps_an_edit(monkeypatch, edit):
    model, batch, graphs = small_model(N=1), padded_batch(), []
    if edit:
        monkeypatch.setattr(ATTENTION, "attention", halved(ATTENTION.attention))
    torch.compiler.reset()
    compiled = torch.compile(
        model, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    assert_close(forward(compiled, batch), forward(model, batch))
    assert ("scaled_dot_product" in graphs[0].code) != edit
