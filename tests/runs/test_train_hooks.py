"""A loss, callbacks and schedules, as `train` takes them."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import SMALL, TOY, assert_identical, last_state

from annotated_transformer import InputError, ModelFolder, load_corpus, train, translation_loss
from annotated_transformer.data.batching import TokenBatches, encode_pairs


def test_your_loss_trains_and_cross_entropy_validates(corpus, tmp_path, capsys):
    def loss(model, batch, smoothing):
        return translation_loss(model, batch, smoothing) + 100 * batch.ntokens

    model = train(corpus, tmp_path, steps=3, loss=loss, **SMALL)
    [batch] = TokenBatches(encode_pairs(corpus.valid, model.tokenizer), 10**6).epoch()
    log_probs = model.model.generator(
        model.model(batch.src, batch.trg, batch.src_mask, batch.trg_mask)
    )
    *_, trained, validated = ModelFolder(tmp_path).metrics()
    assert trained["train_loss"] > 100
    assert validated["valid_loss"] == pytest.approx(
        F.nll_loss(log_probs.mT, batch.trg_y, ignore_index=0).item(), rel=1e-5
    )
    train(corpus, tmp_path, steps=4, resume=True)
    assert "loss: was loss, is now the usual one" in capsys.readouterr().err


@pytest.mark.parametrize(
    "loss",
    [
        lambda *a: translation_loss(*a).item(),
        lambda *a: translation_loss(*a).repeat(2),
        lambda *a: translation_loss(*a).detach(),
        "mse",
    ],
)
def test_a_loss_that_is_no_differentiable_number_is_named(corpus, tmp_path, loss):
    with pytest.raises(InputError, match="loss"):
        train(corpus, tmp_path, steps=1, loss=loss, **SMALL)
    train(
        corpus, tmp_path, steps=1, tokenizer="char", **SMALL
    )  # the mistake has not taken the folder
    assert not (tmp_path / "tokenizer.model").exists()


def test_callbacks_hear_of_each_step_and_validation(corpus, tmp_path):
    events = []
    train(
        corpus,
        tmp_path,
        steps=3,
        validate_every=2,
        callbacks=[events.append, lambda _: 12],
        **SMALL,
    )
    assert [(e.kind[0], e.step) for e in events] == [
        ("s", 1),
        ("s", 2),
        ("v", 2),
        ("s", 3),
        ("v", 3),
    ]
    *_, trained, validated = ModelFolder(tmp_path).metrics()
    assert (events[3].loss, events[3].rate, events[4].loss) == (
        trained["train_loss"],
        trained["rate"],
        validated["valid_loss"],
    )


@pytest.mark.parametrize(
    ("kind", "step", "truth"),
    [("step", 3, bool), ("validation", 4, np.bool_), ("step", 3, torch.tensor)],
)
def test_true_stops_a_run_that_can_go_on(corpus, tmp_path, kind, step, truth):
    options, later = {**SMALL, "steps": 6, "validate_every": 4}, []
    stop = [lambda e: truth(e.kind == kind and e.step >= 3), later.append]
    train(corpus, tmp_path / "parts", callbacks=stop, **options)
    assert (later[-1].kind, later[-1].step) == ("validation", step)
    train(corpus, tmp_path / "parts", resume=True)
    train(corpus, tmp_path / "whole", **options)
    assert_identical(last_state(tmp_path / "parts"), last_state(tmp_path / "whole"))


def test_a_mistake_in_a_callback_keeps_the_steps(corpus, tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(corpus, tmp_path, steps=99, callbacks=[lambda e: 1 / (3 - e.step)], **SMALL)
    assert last_state(tmp_path)["optimizer/1/0/step"] == 3


def test_the_cosine_schedule(corpus, tmp_path):
    events = []
    train(
        corpus, tmp_path, steps=12, schedule="cosine", lr=0.01, callbacks=[events.append], **SMALL
    )
    falling = [0.01 * math.cos(math.pi * done / 24) ** 2 for done in range(2, 12)]
    assert [e.rate for e in events if e.kind == "step"] == pytest.approx(
        [0.01 / 3, 0.02 / 3, *falling]
    )


def test_fine_tuning_never_keeps_a_model_worse_than_its_start(corpus, tmp_path, toy):
    tuned = train(corpus, tmp_path, init_from=TOY, steps=2, lr=0.5, warmup=1)
    losses = [
        (r["step"], r["valid_loss"]) for r in ModelFolder(tmp_path).metrics() if "valid_loss" in r
    ]
    assert [step for step, _ in losses] == [0, 1, 2] and losses[0][1] < losses[1][1]
    assert_identical(tuned.model.state_dict(), toy.model.state_dict())
    assert_identical(
        train(corpus, tmp_path, resume=True).model.state_dict(), toy.model.state_dict()
    )


def test_numpy_numbers_are_options_too(corpus, tmp_path):
    given = {
        "steps": np.int64(1),
        "seed": np.int64(2**62 + 1),
        "lr": np.float32(0.5),
        "tie_embeddings": np.False_,
    }
    train(load_corpus(corpus.train), tmp_path, **SMALL, **given)
    assert ModelFolder(tmp_path).config()["training"]["options"].items() >= given.items()


@pytest.mark.parametrize("divisor", [lambda batch: batch.ntokens, lambda batch: len(batch.src)])
def test_a_mean_is_refused_and_a_small_sum_is_not(corpus, tmp_path, divisor):
    def mean(model, batch, smoothing):
        return translation_loss(model, batch, smoothing) / divisor(batch)

    with pytest.raises(InputError, match="is a mean.*sum"):
        train(corpus, tmp_path, steps=3, loss=mean, **SMALL)
    train(corpus, tmp_path, steps=3, loss=lambda *a: translation_loss(*a) / 1000, **SMALL)
    assert ModelFolder(tmp_path).metrics()[-1]["step"] == 3
