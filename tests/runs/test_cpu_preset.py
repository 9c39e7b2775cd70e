"""The cpu preset chooses its precision and its size from the kind of machine, and from the options."""

import time

import pytest
import torch
from helpers import SMALL

from annotated_transformer import ModelFolder, compare, train
from annotated_transformer.runs.presets import translation_preset as preset
from annotated_transformer.training.devices import pick_precision

CPU = torch.device("cpu")
QUICK = {name: SMALL[name] for name in ("layers", "d_model", "heads", "batch_tokens")}


def record(folder):
    return ModelFolder(folder).config()["training"]


@pytest.fixture
def processor(monkeypatch):
    def pretend(vectors, bf16):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bf16)
        monkeypatch.setattr(
            torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: vectors == "AVX512"
        )

    return pretend


@pytest.mark.parametrize(
    ("vectors", "bf16", "expected"),
    [
        ("AVX2", False, "fp32"),
        ("AVX512", False, "fp32"),
        ("AVX2", True, "fp32"),
        ("AVX512", True, "bf16"),
    ],
)
def test_bf16_is_chosen_only_with_its_instructions(processor, vectors, bf16, expected):
    processor(vectors, bf16)
    assert [pick_precision(name, CPU) for name in ("auto", "fp32", "fp16")] == [
        expected,
        "fp32",
        "fp16",
    ]


@pytest.mark.parametrize(
    ("given", "chosen", "dtype"), [(None, "bf16", torch.bfloat16), ("fp32", "fp32", torch.float32)]
)
def test_the_choice_is_used_said_and_recorded(
    corpus, tmp_path, capsys, processor, given, chosen, dtype
):
    processor("AVX512", True)
    seen = set()

    def watch(event):
        event.model.decoder.layers[0].feed_forward.register_forward_hook(
            lambda *a: seen.add(a[2].dtype)
        )
        return event.step == 2

    train(corpus, tmp_path, steps=9, validate_every=9, precision=given, callbacks=watch, **QUICK)
    assert dtype in seen and seen <= {dtype, torch.float32}
    assert f"{chosen} on cpu" in capsys.readouterr().err and record(tmp_path)["precision"] == chosen
    assert (
        not torch.is_autocast_enabled("cpu") and torch.get_float32_matmul_precision() == "highest"
    )


def test_a_run_goes_on_with_another_processor_and_says_so(corpus, tmp_path, capsys, processor):
    processor("AVX512", True)
    train(corpus, tmp_path, steps=6, callbacks=lambda event: event.step == 2, **QUICK)
    train(corpus, tmp_path, resume=True, callbacks=lambda event: event.step == 4)
    assert "is now" not in capsys.readouterr().err
    processor("AVX2", False)
    train(corpus, tmp_path, resume=True)
    errors = capsys.readouterr().err
    assert "was bf16, is now fp32" in errors and "was cpu (AVX512), is now cpu (AVX2)" in errors
    assert ModelFolder(tmp_path).metrics()[-1]["step"] == 6


def test_more_time_or_a_gpu_gets_a_larger_model_unless_the_corpus_is_small():
    def widths(tokens, devices=("cpu",)):
        return [preset({"minutes": m}, tokens, devices)["d_model"] for m in (1, 10, 120, 2000)]

    assert widths(5e6) == [96, 128, 192, 256] and widths(1e4) == [96] * 4
    assert widths(5e6, ["cuda"])[0] > 96 and widths(5e6, ["cpu"] * 16)[1] > 128


def test_a_busy_machine_builds_the_same_model(corpus, tmp_path, monkeypatch):
    train(corpus, tmp_path / "idle", minutes=5, callbacks=lambda event: True)
    clock = time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: 50 * clock())
    train(corpus, tmp_path / "busy", minutes=5, seed=1, callbacks=lambda event: True)
    assert record(tmp_path / "idle")["options"] == record(tmp_path / "busy")["options"] | {
        "seed": 0
    }
    assert len(compare([tmp_path / "idle", tmp_path / "busy"]).groups) == 1


@pytest.mark.parametrize(
    ("sizes", "share_of_steps"),
    [({"batch_tokens": 4096}, 1 / 4), ({"accumulate": 4}, 1 / 4), ({"d_model": 384}, 1 / 12)],
)
def test_the_warm_up_and_the_short_batches_follow_the_given_sizes(sizes, share_of_steps):
    usual, given = (preset({"minutes": 1.5, **options}, 5e6) for options in ({}, sizes))
    batches = sizes.get("accumulate", 1)
    assert usual["batch_tokens"] == 1024 and usual["warmup"] > 40
    assert given["warmup"] / usual["warmup"] == pytest.approx(share_of_steps, rel=0.25)
    assert given["short_batches"] / batches == pytest.approx(4 * given["warmup"], abs=3)


def test_larger_batches_in_as_many_steps_see_the_corpus_more_often():
    assert [preset({"steps": 1000, "batch_tokens": n}, 4e5)["dropout"] for n in (1024, 4096)] == [
        0,
        0.1,
    ]
