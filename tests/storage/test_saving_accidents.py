"""Accidents around saving."""

import errno
import itertools
import os
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
from helpers import COMMAND, SMALL, assert_identical, flags, last_state, posix_only, write_pairs

from annotated_transformer import InputError, ModelFolder, Translator, train
from annotated_transformer.runs.run import Checkpoints
from annotated_transformer.translation.export import export_ctranslate2

NEW = {**SMALL, "steps": 3, "d_model": 8, "tokenizer": "char"}


@pytest.fixture(scope="module")
def runs(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    train(corpus, folder / "old", steps=2, **SMALL)
    train(corpus, folder / "new", **NEW)
    return folder


def weights(folder):
    return Translator.load(folder).model.state_dict()


@posix_only
@pytest.mark.parametrize(
    "sent", [signal.SIGINT, pytest.param(getattr(signal, "SIGHUP", None), marks=pytest.mark.slow)]
)
def test_ctrl_c_saves_when_the_log_reader_has_died(corpus, tmp_path, sent):
    write_pairs(tmp_path / "pairs", corpus.train)
    command = [
        *COMMAND,
        "train",
        "--data",
        tmp_path / "pairs",
        "--out",
        tmp_path,
        "--minutes",
        "5",
        *flags(SMALL),
    ]
    default_hangup = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=default_hangup
    ) as process:
        while process.poll() is None and not ModelFolder(tmp_path).metrics():
            time.sleep(0.01)
        process.stdout.close()
        time.sleep(1.5)  # the progress bar meets the broken pipe too
        process.send_signal(sent)
    assert process.returncode == 128 + sent and Checkpoints(tmp_path).steps()[-1] >= 20
    assert Translator.load(tmp_path).model


def test_training_needs_no_standard_error(corpus, tmp_path, monkeypatch):
    (closed := open(os.devnull, "w")).close()  # noqa: SIM115
    for name, stream in {"closed": closed, "absent": None}.items():
        monkeypatch.setattr("sys.stderr", stream)
        train(corpus, tmp_path / name, steps=2, **SMALL)
        assert Checkpoints(tmp_path / name).steps()[-1] == 2


@pytest.mark.parametrize(
    ("name", "place"),
    [("model.safetensors", -4), ("model.safetensors", -9000), ("tokenizer.model", -400)],
)
def test_a_flipped_bit_is_found(corpus, runs, tmp_path, name, place):
    for folder in shutil.copytree(runs / "old", tmp_path / "run"), tmp_path / "saved":
        if not folder.exists():
            Translator.load(runs / "old").save(folder, half=True)
        data = bytearray((folder / name).read_bytes())
        data[place] ^= 1
        (folder / name).write_bytes(data)
        with pytest.raises(InputError, match=f"{name} is damaged.*checksum"):
            Translator.load(folder)
    if name == "model.safetensors":
        assert_identical(
            train(corpus, tmp_path / "run", resume=True).model.state_dict(), weights(runs / "old")
        )


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP])
def test_a_file_system_need_not_sync_folders(corpus, runs, tmp_path, monkeypatch, code):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    train(corpus, tmp_path, **NEW)
    assert_identical(last_state(tmp_path), last_state(runs / "new"))


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("failing", range(6))
def test_a_full_disk_leaves_no_half_of_a_saved_model(toy, tmp_path, monkeypatch, failing):
    (tmp_path / "notes.txt").write_text("mine")
    for out in tmp_path, tmp_path / "new" / "folder":
        writes = itertools.count()
        monkeypatch.setattr(
            os, "fsync", lambda _, writes=writes: next(writes) >= failing and full_disk()
        )
        with pytest.raises(OSError, match=f"No space.*{out.name}"):
            toy.save(out)
        assert list(tmp_path.iterdir()) == [tmp_path / "notes.txt"]


def test_nor_of_an_export(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        export_ctranslate2(toy, tmp_path / "out")
    assert not list(tmp_path.iterdir())
