"""kill -9 at seeded moments of a real process, many of them in the middle of a write."""

import random
import signal
import subprocess
import time

import pytest
from helpers import COMMAND, SMALL, assert_identical, flags, last_state, posix_only, write_pairs
from safetensors.torch import load_file

from annotated_transformer import ModelFolder, Translator, load_corpus, train
from annotated_transformer.data.synthetic import synthetic_pairs
from annotated_transformer.runs.run import Checkpoints

OPTIONS = {
    **SMALL,
    "preset": "cpu",
    "steps": 40,
    "save_every": 1,
    "validate_every": 3,
    "accumulate": 2,
}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    write_pairs(folder / "pairs", synthetic_pairs(80))
    train(load_corpus(folder / "pairs"), folder, **OPTIONS)
    return folder


def stop_and_resume(unbroken, out, sent, step, delay):
    process = subprocess.Popen(
        [*COMMAND, "train", "--data", unbroken / "pairs", "--out", out, *flags(OPTIONS)],
        stderr=subprocess.PIPE,
        text=True,
    )
    while process.poll() is None and not (
        (out / ".lock").exists() and max(Checkpoints(out).steps(), default=0) >= step
    ):
        time.sleep(0.001)
    time.sleep(delay)
    process.send_signal(sent)
    errors = process.communicate(timeout=120)[1]
    if sent != signal.SIGKILL or step > 1:
        Translator.load(out)
    train(load_corpus(unbroken / "pairs"), out, resume=True, **OPTIONS)
    assert_identical(last_state(out), last_state(unbroken))
    assert_identical(*(load_file(folder / "model.safetensors") for folder in (out, unbroken)))
    rows = [
        [(r["step"], r.get("train_loss"), r.get("valid_loss")) for r in ModelFolder(f).metrics()]
        for f in (out, unbroken)
    ]
    assert rows[0] == rows[1]
    return process.returncode, errors


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
@posix_only
def test_kill(unbroken, tmp_path, seed):
    rng = random.Random(seed)
    step = 0 if seed < 3 else rng.randrange(1, 36)
    assert (
        stop_and_resume(unbroken, tmp_path, signal.SIGKILL, step, rng.uniform(0, 0.05))[0]
        == -signal.SIGKILL
    )


@posix_only
def test_a_signal_ends_the_command_with_a_message(unbroken, tmp_path):
    status, errors = stop_and_resume(unbroken, tmp_path, signal.SIGTERM, 5, 0)
    assert status == 128 + signal.SIGTERM and "--resume" in errors and "Traceback" not in errors
