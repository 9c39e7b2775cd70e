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

pytestmark = pytest.mark.usefixtures("no_picture")
NEW = {**SMALL, "steps": 3, "d_model": 8, "tokenizer": "char"}


@pytest.fixture(scope="module")
def runs(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    train(corpus, folder / "old", steps=2, **SMALL)
    train(corpus, folder / "new", **NEW)
    return folder


def contents(folder):
    return {
        p.relative_to(folder): p.read_bytes()
        for p in folder.rglob("*")
        if p.is_file() and p.name != ".lock"
    }


def weights(folder):
    return Translator.load(folder).model.state_dict()


def test_an_overwrite_that_fails_at_once_changes_nothing(corpus, runs, tmp_path):
    def out_of_memory(*_):
        raise MemoryError

    run = shutil.copytree(runs / "old", tmp_path / "run")
    with pytest.raises(MemoryError):
        train(corpus, run, overwrite=True, loss=out_of_memory, **NEW)
    assert contents(run) == contents(runs / "old")


def test_an_overwrite_keeps_the_old_run_until_it_has_finished(corpus, runs, tmp_path):
    run = shutil.copytree(runs / "old", tmp_path / "run")
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        train(
            corpus,
            run,
            overwrite=True,
            callbacks=[
                lambda e: e.kind == "step" and e.step == 2 and signal.raise_signal(signal.SIGINT)
            ],
            **NEW,
        )
    assert contents(run).items() > contents(runs / "old").items()
    assert_identical(weights(run), weights(runs / "old"))
    train(corpus, run, resume=True)
    assert_identical(last_state(run), last_state(runs / "new"))
    assert contents(run).keys() - {Path("metrics.png")} == contents(runs / "new").keys() - {
        Path("metrics.png")
    }


def test_a_crash_anywhere_in_the_swap_leaves_one_whole_run(corpus, runs, tmp_path, monkeypatch):
    """The folder is copied as it stands before each change to it, as a power cut would leave it."""
    run, moments = shutil.copytree(runs / "old", tmp_path / "run"), []

    def watched(real):
        def change(*arguments, **keywords):
            if ended and not copying:
                copying.append(True)
                moments.append(shutil.copytree(run, tmp_path / str(len(moments))))
                copying.clear()
            return real(*arguments, **keywords)

        return change

    ended, copying = [], []
    with monkeypatch.context() as patch:
        for name in "rename", "replace", "unlink", "rmdir":
            patch.setattr(os, name, watched(getattr(os, name)))
        train(
            corpus,
            run,
            overwrite=True,
            callbacks=[lambda e: e.step == 3 and ended.append(1)],
            **NEW,
        )
    widths = [Translator.load(moment).model.src_embed[0].d_model for moment in moments]
    assert [width for width, _ in itertools.groupby(widths)] == [16, 8] and len(moments) > 20
    for moment in moments:
        train(corpus, moment, resume=True)
        assert_identical(
            (last_state(moment), weights(moment)), (last_state(runs / "new"), weights(runs / "new"))
        )
        assert not [path for path in moment.iterdir() if path.name in (".incoming", ".replacement")]


@posix_only
@pytest.mark.parametrize("sent", [signal.SIGINT, getattr(signal, "SIGHUP", None)])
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
