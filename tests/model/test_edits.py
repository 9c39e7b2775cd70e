"""An edit to the chapters' code changes what the library computes."""

import importlib
import inspect
import textwrap
from itertools import islice

import pytest
import torch
from helpers import forward, padded_batch, small_model
from torch.testing import assert_close

from annotated_transformer import (
    Batch,
    Variant,
    beam_search,
    greedy_decode,
    make_language_model,
    translation_loss,
)
from annotated_transformer.decoding.sampling import Sampler
from annotated_transformer.language.generate import sampled_tokens
from annotated_transformer.translation.loss import SampledLoss

WINDOW = """    far = (torch.arange(scores.size(-2))[:, None] - torch.arange(scores.size(-1))).abs() > 32
    scores = scores.masked_fill(far, -1e9)
    if mask is None:"""
EDITS = {  # the function, old text, new text, and the results that must change
    "a window": ("model.attention:attention", "    if mask is None:", WINDOW, "search loss"),
    "a mask": ("model.masks:subsequent_mask", ").unsqueeze", ").triu(-8).unsqueeze", "search loss"),
    "a temperature": ("model.transformer:Generator.forward", "(x).log", "(x).div(2).log", "search loss"),
    "a criterion": ("training.label_smoothing:LabelSmoothing.forward", "(right - share)", "2", "loss"),
    "a chunk": ("training.chunked_loss:chunked_loss", "+= loss", "+= 2 * loss", "loss"),
    "a penalty": ("decoding.beam_search:penalty", "(5 + length) / 6", "(1 + length) / 2", "search"),
    "a search": ("decoding.beam_search:Beams.extend", "+ log_probs", "+ log_probs / 2", "search"),
}  # fmt: skip


def edit(monkeypatch, address, old, new):
    """Give the function the code that an edited export would."""
    module, _, name = address.partition(":")
    function = importlib.import_module(f"annotated_transformer.{module}")
    for part in name.split("."):
        function = getattr(function, part)
    source, names = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
    assert old in source
    exec(source.replace(old, new), names)
    monkeypatch.setattr(function, "__code__", names[function.__name__].__code__)


def results():
    torch.manual_seed(0)
    model, src = small_model(200, N=1).double().eval(), torch.randint(3, 20, (1, 50))
    mask = (src != 0)[:, None]
    model.generator.proj.bias.data[2] = -50  # so that it generates all 39 tokens
    [best] = beam_search(model, src, mask, 40, 1, 2, beam=1)
    assert best.tokens == greedy_decode(model, src, mask, 40, 1, 2)[0, 1:].tolist()  # no cache
    batch = Batch(src, src)
    loss = translation_loss(model, batch, 0.0).item()
    assert SampledLoss(torch.ones(200), 150)(model, batch, 0.0).item() == pytest.approx(loss, 0.05)
    return {"search": round(best.score, 6), "loss": round(loss, 6)}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_what_runs(monkeypatch, name):
    *change, expected = EDITS[name]
    before = results()
    edit(monkeypatch, *change)
    after = results()
    assert {key for key in after if after[key] != before[key]} == set(expected.split())


def test_an_unfused_language_model_generates_with_an_edited_attention(monkeypatch):
    model = make_language_model(50, 1, 16, 16, 2, 0.0).eval()
    model.decoder.layers[0].self_attn.fused = False
    model.generator.proj.weight.data *= 100
    edit(monkeypatch, *EDITS["a window"][:3])
    text = [1, *torch.randint(4, 50, (40,)).tolist()]
    for token in islice(sampled_tokens(model, text[1:], 99, Sampler(0)), 20):
        assert token == 4 + model.generator(model(torch.tensor([text])))[0, -1, 4:].argmax()
        text.append(token)


def test_a_batch_with_another_mask_is_trained_on():
    class Nearsighted(Batch):
        trg_mask = torch.eye(4, dtype=torch.bool)[None]

    model, batch = Variant(positions="rotary").apply(small_model()), padded_batch()
    usual = translation_loss(model, padded_batch(), 0.0)
    batch.__class__ = Nearsighted
    assert translation_loss(model, batch, 0.0) != usual


def test_a_model_compiles_as_one_graph():
    model, batch = small_model(N=1), padded_batch()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert_close(forward(compiled, batch), forward(model, batch))


def test_a_model_exports_with_dynamic_lengths():
    model, batch = small_model(N=1).eval(), padded_batch()
    rows, source, target = (torch.export.Dim(name) for name in ("rows", "source", "target"))
    shapes = (
        {0: rows, 1: source},
        {0: rows, 1: target},
        {0: rows, 2: source},
        {0: rows, 1: target, 2: target},
    )
    inputs = batch.src, batch.trg.contiguous(), batch.src_mask, batch.trg_mask
    exported = torch.export.export(model, inputs, dynamic_shapes=shapes).module()
    longer = Batch(torch.randint(1, 11, (2, 17)), torch.randint(1, 11, (2, 9)))
    assert_close(forward(exported, longer), forward(model, longer))
