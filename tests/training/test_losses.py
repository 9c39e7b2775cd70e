import contextlib
import copy

import pytest
import torch
from helpers import forward, gradients, padded_batch, small_model
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close

from annotated_transformer import (
    ChunkedLossCompute,
    Generator,
    InputError,
    LabelSmoothing,
    NoamOpt,
    SimpleLossCompute,
    chunked_loss,
    simple_loss,
)

COMPUTES = pytest.mark.parametrize("compute", [SimpleLossCompute, ChunkedLossCompute])


def test_smoothing_value():
    log_p = torch.arange(5.0).log_softmax(0)[None]
    assert LabelSmoothing(5, 0, 0.1)(log_p, torch.tensor([4])).item() == pytest.approx(
        0.2170, abs=1e-4
    )


@pytest.mark.parametrize(("smoothing", "impossible"), [(0.1, 0), (0.0, 3)])
@pytest.mark.parametrize("loss", [simple_loss, chunked_loss])
def test_minus_infinity_without_target_mass_adds_nothing(loss, smoothing, impossible):
    generator, x, y = Generator(4, 5), torch.randn(2, 4, requires_grad=True), torch.tensor([4, 1])
    generator.proj.bias.data[impossible] = -1e4
    expected = loss(generator, LabelSmoothing(5, 0, smoothing), x, y)
    generator.proj.bias.data[impossible] = -torch.inf
    value = loss(generator, LabelSmoothing(5, 0, smoothing), x, y)
    value.backward()
    assert_close(value, expected)
    assert x.grad.isfinite().all()


class Tempered(Generator):
    def forward(self, x):
        return super().forward(x / 2)


def hooked(generator):
    generator.register_forward_hook(lambda _, __, out: 2 * out)
    return generator


GENERATORS = {
    "ours": lambda g: g,
    "subclass": lambda g: Tempered(16, 11),
    "hooked": hooked,
    "other": lambda g: nn.Sequential(
        nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 11), nn.LogSoftmax(-1)
    ),
}
CRITERIA = [
    LabelSmoothing(11, 0, 0.1),
    LabelSmoothing(11, 0),
    LabelSmoothing(11, 4, 0.3),
    nn.NLLLoss(reduction="sum", ignore_index=0),
]


@pytest.mark.parametrize("chunk_size", [1, 3, 1000])
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("generator", GENERATORS)
def test_chunked_equals_simple(generator, criterion, chunk_size):
    model, batch, passes = small_model(tie_embeddings=True), padded_batch(), []
    model.generator = GENERATORS[generator](model.generator)
    twin = copy.deepcopy(model.double())
    expected = simple_loss(twin.generator, criterion, forward(twin, batch), batch.trg_y)
    hidden = forward(model, batch)
    hidden.register_hook(passes.append)
    actual = chunked_loss(model.generator, criterion, hidden, batch.trg_y, chunk_size)
    (actual / 7).backward(), (expected / 7).backward()
    assert_close(actual, expected)
    assert_close(gradients(model), gradients(twin))
    assert len(passes) == 1


def test_closed_form_builds_no_targets_and_skips_padding(monkeypatch):
    monkeypatch.delattr(torch, "xlogy")  # the plain criterion needs it
    generator, criterion = Generator(4, 5), LabelSmoothing(5, 0, 0.1)
    x = torch.cat([torch.randn(1, 4), torch.full((1, 4), torch.nan)])
    assert_close(
        chunked_loss(generator, criterion, x, torch.tensor([3, 0])),
        chunked_loss(generator, criterion, x[:1], torch.tensor([3])),
    )


@pytest.mark.parametrize("generator", ["ours", "other"])
def test_a_chunks_logits_are_freed_before_the_next_are_made(generator):
    module, made = GENERATORS[generator](Generator(16, 11)), []

    def watched(x):
        assert all(storage.expired() for storage in made)
        log_probs = module(x)
        made.append(StorageWeakRef(log_probs.untyped_storage()))
        return log_probs

    x, y = torch.randn(40, 16, requires_grad=True), torch.randint(1, 11, (40,))
    loss = chunked_loss(watched, LabelSmoothing(11, 0, 0.1), x, y, 8)
    assert loss.requires_grad and [storage.expired() for storage in made] == [True] * 5


def test_reduced_precision_sums_in_float32():
    generator, criterion, x, y = (
        Generator(16, 500),
        LabelSmoothing(500, 0, 0.1),
        torch.randn(3000, 16),
        torch.randint(1, 500, (3000,)),
    )
    expected = simple_loss(generator, criterion, x, y)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(chunked_loss(generator, criterion, x, y), expected, rtol=1e-4, atol=0)
    assert_close(
        chunked_loss(generator.bfloat16(), criterion, x.bfloat16(), y), expected, rtol=1e-3, atol=0
    )


@COMPUTES
@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_without_an_optimizer_gradients_are_left_alone(compute, context):
    model, batch, criterion = small_model(), padded_batch(), LabelSmoothing(11, 0, 0.1)
    (
        expected := simple_loss(model.generator, criterion, forward(model, batch), batch.trg_y)
    ).backward()
    before = gradients(model)
    with context():
        value = compute(model.generator, criterion)(
            forward(model, batch), batch.trg_y, batch.ntokens
        )
    assert isinstance(value, float) and value == pytest.approx(expected.item(), rel=1e-5)
    assert_close(gradients(model), before, rtol=0, atol=0)


@COMPUTES
@pytest.mark.parametrize("norm", [7, torch.tensor(7)])
def test_with_an_optimizer_it_steps_and_clears(compute, norm):
    model, batch, criterion = small_model(), padded_batch(), LabelSmoothing(11, 0, 0.1)
    twin = copy.deepcopy(model)
    simple_loss(twin.generator, criterion, forward(twin, batch), batch.trg_y).backward()
    opt = NoamOpt(1, 0.5, 1, torch.optim.SGD(model.parameters(), lr=0))
    compute(model.generator, criterion, opt)(forward(model, batch), batch.trg_y, norm)
    assert_close(list(model.parameters()), [p - 0.5 * p.grad / 7 for p in twin.parameters()])
    assert all(p.grad is None for p in model.parameters())


@COMPUTES
@pytest.mark.parametrize(("targets", "steps"), [([3, 4], 1), ([3, 0], 1), ([0, 0], 0)])
def test_any_amount_of_padding(compute, targets, steps):
    generator, criterion, y = Generator(4, 5), LabelSmoothing(5, 0, 0.1), torch.tensor([targets])
    opt, x = NoamOpt(4, 1, 1, torch.optim.Adam(generator.parameters())), torch.randn(1, 2, 4)
    expected = chunked_loss(generator, criterion, x, y).item()
    assert compute(generator, criterion, opt)(x, y, (y != 0).sum()) == pytest.approx(
        expected, rel=1e-5
    )
    assert opt.state_dict()["step"] == steps and (expected > 0) == bool(steps)


def test_bad_arguments():
    x, y = torch.randn(1, 4), torch.tensor([1])
    with pytest.raises(InputError, match="chunk_size"):
        chunked_loss(Generator(4, 5), LabelSmoothing(5, 0), x, y, 0)
    with pytest.raises(InputError, match="6 classes.*5"):
        chunked_loss(Generator(4, 5), LabelSmoothing(6, 0), x, y)


@pytest.mark.parametrize("pad", [0, 4, 8, None])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_the_gather_and_sum_give_torchs_divergence_from_true_dist(pad, smoothing):
    criterion, y = LabelSmoothing(9, pad, smoothing), torch.arange(9)
    logits = torch.randn(9, 9, dtype=torch.float64, requires_grad=True)
    ours = criterion(logits.log_softmax(-1), y)
    q = criterion.true_dist.double()
    expected = torch.nn.functional.kl_div(logits.log_softmax(-1), q, reduction="sum")
    torch.testing.assert_close(
        *((loss, torch.autograd.grad(loss, logits)) for loss in (ours, expected)), atol=1e-5, rtol=0
    )


def test_each_logit_is_computed_once_and_weights_outside_the_generator_get_their_gradient():
    table, rows = torch.randn(7, 4, requires_grad=True), []
    x, y = torch.randn(2, 5, 4, requires_grad=True), torch.randint(1, 7, (2, 5))
    normalized = table / table.norm(dim=1, keepdim=True)

    def generator(hidden):
        rows.append(len(hidden))
        return (hidden @ normalized.T).log_softmax(dim=-1)

    criterion = LabelSmoothing(7, 0, 0.1)
    found = torch.autograd.grad(chunked_loss(generator, criterion, x, y, 4) / 3, [x, table])
    assert rows == [4, 4, 2]
    whole = criterion(generator(x.flatten(0, 1)), y.flatten()) / 3
    torch.testing.assert_close(found, torch.autograd.grad(whole, [x, table]))


def test_half_weights_work_under_fp16_autocast():
    arguments = Generator(4, 7).half(), LabelSmoothing(7, 0, 0.1), torch.randn(5, 4).half()
    with torch.autocast("cpu", torch.float16):
        losses = [loss(*arguments, torch.arange(1, 6)) for loss in (chunked_loss, simple_loss)]
    assert_close(*losses)
