import pytest
import torch
from helpers import (
    SMALL,
    assert_identical,
    gradients,
    last_state,
    padded_batch,
    small_model,
    trainer_for,
)

from annotated_transformer import Batch, InputError, train
from annotated_transformer.runs.run import Checkpoints
from annotated_transformer.training.devices import pick_device
from annotated_transformer.translation.loss import translation_loss


@pytest.fixture
def machine(monkeypatch):
    def pretend(gpus, mps, **environment):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr("annotated_transformer.training.devices._gpu_works", lambda: True)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)

    return pretend


@pytest.mark.parametrize(
    ("gpus", "mps", "environment", "expected"),
    [
        (0, False, {}, "cpu"),
        (0, True, {}, "cpu"),
        (0, True, {"WORLD_SIZE": "2"}, "cpu"),
        (2, True, {}, "cuda:0"),
        (2, False, {"LOCAL_RANK": "1"}, "cuda:1"),
    ],
)
def test_the_device_picks_itself(machine, gpus, mps, environment, expected):
    machine(gpus, mps, **environment)
    assert str(pick_device()) == expected and str(pick_device("cpu")) == "cpu"


@pytest.mark.parametrize("name", ["cuda", "cuda:0", "mps", "gpu", "cuda:x", "meta"])
def test_a_missing_or_shared_device_is_named(machine, name):
    machine(1, False, LOCAL_RANK="1", LOCAL_WORLD_SIZE="2")
    with pytest.raises(InputError, match=name):
        pick_device(name)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)]
)
def test_a_reduced_step_is_close_to_a_full_one(precision, dtype):
    model, types = small_model(), []
    model.decoder.layers[0].feed_forward.register_forward_hook(lambda *a: types.append(a[2].dtype))
    results = []
    for chosen in "fp32", precision:
        loss, _ = trainer_for(model, precision=chosen).train_step([padded_batch()], 0.0)
        results.append((loss, torch.cat([g.flatten() for g in gradients(model).values()])))
    (full_loss, full), (loss, reduced) = results
    assert (types[0], types[-1], reduced.dtype) == (torch.float32, dtype, torch.float32)
    assert (
        loss == pytest.approx(full_loss, rel=0.01) and (reduced - full).norm() < 0.1 * full.norm()
    )


def test_an_overflow_is_retried_and_a_real_fault_keeps_the_scale():
    def faulty(*arguments):
        (loss := translation_loss(*arguments)).register_hook(lambda gradient: gradient * torch.nan)
        return loss

    large = trainer_for(small_model(), lambda *a: 1000 * translation_loss(*a), precision="fp16")
    assert large.train_step([padded_batch()], 0.01) is not None and large.scaler.get_scale() < 2**12
    broken = trainer_for(small_model(), faulty, precision="fp16")
    assert broken.train_step([padded_batch()], 0.01) is None and broken.scaler.get_scale() == 2**16


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_reduced_precision_resumes_exactly(corpus, tmp_path, precision):
    options = {**SMALL, "precision": precision, "validate_every": 2}
    train(corpus, tmp_path / "whole", steps=4, **options)
    train(corpus, tmp_path / "parts", steps=2, **options)
    translator = train(corpus, tmp_path / "parts", steps=4, resume=True)
    assert_identical(last_state(tmp_path / "parts"), last_state(tmp_path / "whole"))
    scalers = [
        Checkpoints(tmp_path / run).latest().progress["loss_scaler"] for run in ("parts", "whole")
    ]
    assert scalers[0] == scalers[1] and bool(scalers[0]) == (precision == "fp16")
    assert {p.dtype for p in translator.model.parameters()} == {torch.float32}


def test_the_loss_in_bf16_is_summed_in_32_bits():
    model, batch = small_model(3000), Batch(*torch.randint(1, 3000, (2, 40, 30)))
    with torch.autocast("cpu", torch.bfloat16):
        reduced = translation_loss(model, batch, 0.1)
    assert reduced.item() == pytest.approx(translation_loss(model, batch, 0.1).item(), rel=2e-4)


def test_auto_passes_over_a_gpu_that_torch_has_no_kernels_for(monkeypatch, capsys):
    def ones(*shape, device=None, ones=torch.ones, **options):
        if "cuda" in str(device):
            raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")
        return ones(*shape, device=device, **options)

    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch, "ones", ones)
        assert pick_device("auto").type == "cpu" and pick_device("cuda").type == "cuda"
    [line] = capsys.readouterr().err.splitlines()
    assert "no kernel image" in line and "Using the CPU" in line
