import own_models as own
import pytest
import torch
import torch.nn.functional as F
from helpers import SMALL, assert_identical, forward, last_state, padded_batch, small_model

from annotated_transformer import Batch, ModelFolder, Translator, train
from annotated_transformer.runs.training import make_job
from annotated_transformer.translation.loss import SampledLoss, sample_tokens, translation_loss

COUNTS = 1000 / torch.arange(1, 201)


def test_each_token_is_counted_once_on_average_and_needed_ones_always():
    needed, counted = torch.tensor([0, 150]), torch.zeros(200)
    for _ in range(4000):
        tokens, chances = sample_tokens(COUNTS.sqrt(), needed, 50)
        assert len(tokens.unique()) == 50 and chances[torch.isin(tokens, needed)].tolist() == [1, 1]
        counted[tokens] += 1 / chances
    assert (counted / 4000 - 1).abs().max() < 0.2 and (counted / 4000).mean() == pytest.approx(
        1, abs=0.01
    )


def test_the_loss_is_torchs_cross_entropy_over_the_corrected_sample():
    model, batch = small_model(200), padded_batch()
    loss, real = SampledLoss(COUNTS, 40), batch.trg_y != 0
    torch.manual_seed(1)
    ours = loss(model, batch, 0.0)
    torch.manual_seed(1)
    tokens, chances = sample_tokens(loss.weights, batch.trg_y.unique(), 40)
    shift = torch.full((200,), -torch.inf).index_copy(0, tokens, -chances.log())
    logits = model.generator.proj(forward(model, batch)[real]) + shift
    expected = F.cross_entropy(logits, batch.trg_y[real], reduction="sum")
    parameters = list(model.parameters())
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        torch.autograd.grad(ours, parameters), torch.autograd.grad(expected, parameters)
    )


@pytest.mark.parametrize("size", [1, 8, 199, 200, 5000])
def test_any_sample_size_holds_the_answers(size):
    model, batch = small_model(200), Batch(*torch.randint(1, 200, (2, 6, 9)))
    sampled, full = (
        SampledLoss(COUNTS, size)(model, batch, 0.0),
        translation_loss(model, batch, 0.0),
    )
    assert sampled.item() == pytest.approx(full.item(), rel=0.1 if size < 200 else 0)


def capped(generator):
    generator.forward = lambda x: (30 * (generator.proj(x) / 30).tanh()).log_softmax(dim=-1)


def hooked(generator):
    generator.register_forward_hook(lambda _, __, scores: (2 * scores).log_softmax(dim=-1))


def learned_temperature(generator):
    generator.temperature = torch.nn.Parameter(torch.ones(()))
    generator.forward = lambda x: generator.proj(x) / generator.temperature


@pytest.mark.parametrize("edit", [capped, hooked, learned_temperature])
def test_an_edited_generator_is_run_whole_and_one_line_says_so(edit, capsys):
    model, batch, loss = small_model(200), padded_batch(), SampledLoss(COUNTS, 20)
    edit(model.generator)
    for _ in range(2):
        assert loss(model, batch, 0.1) == translation_loss(model, batch, 0.1)
    [line] = capsys.readouterr().err.splitlines()
    assert "whole vocabulary" in line


def test_a_run_trains_on_the_sample_validates_in_full_and_resumes_exactly(corpus, tmp_path):
    options = {**SMALL, "scored_tokens": 16, "validate_every": 2}
    train(corpus, tmp_path / "whole", steps=4, **options)
    train(corpus, tmp_path / "parts", steps=2, **options)
    train(corpus, tmp_path / "parts", steps=4, resume=True)
    train(corpus, tmp_path / "full", steps=4, **options | {"scored_tokens": 0})
    assert_identical(last_state(tmp_path / "parts"), last_state(tmp_path / "whole"))
    with pytest.raises(AssertionError):
        assert_identical(*(ModelFolder(tmp_path / name).weights() for name in ("full", "whole")))
    model, batches = (
        Translator.load(tmp_path / "whole").model,
        list(make_job(corpus, steps=4, **options).valid.epoch()),
    )
    total = sum(
        F.nll_loss(
            model.generator(forward(model, b)).flatten(0, 1),
            b.trg_y.flatten(),
            ignore_index=0,
            reduction="sum",
        ).item()
        for b in batches
    )
    logged = min(
        row["valid_loss"]
        for row in ModelFolder(tmp_path / "whole").metrics()
        if "valid_loss" in row
    )
    assert logged == pytest.approx(total / sum(int(b.ntokens) for b in batches), rel=1e-4)


def test_a_recurrent_model_trains_with_the_default_preset(corpus, tmp_path):
    train(corpus, tmp_path, steps=12, validate_every=4, scored_tokens=16, build=own.Recurrent)
    first, _, last = (
        row["valid_loss"] for row in ModelFolder(tmp_path).metrics() if "valid_loss" in row
    )
    assert last < first


@pytest.mark.parametrize("corrected", [True, False])
def test_the_mean_gradient_is_the_full_one_only_with_the_correction(monkeypatch, corrected):
    counts, model = 1 / torch.arange(1, 2001), small_model(2000)
    model.generator.proj.bias.data = counts.log()
    batch = Batch(*counts.multinomial(2 * 8 * 10, True).clamp(min=1).view(2, 8, 10))

    def uncorrected(*arguments):
        tokens, chances = sample_tokens(*arguments)
        return tokens, torch.ones_like(chances)

    def gradient(loss):
        return torch.autograd.grad(loss(model.eval(), batch, 0.0), model.generator.proj.bias)[0]

    if not corrected:
        monkeypatch.setattr("annotated_transformer.translation.loss.sample_tokens", uncorrected)
    mean = sum(gradient(SampledLoss(counts, 256)) for _ in range(40)) / 40
    rare = mean[1000:].clamp(min=0).sum() / gradient(translation_loss)[1000:].clamp(min=0).sum()
    assert (abs(rare - 1) < 0.1) == corrected
