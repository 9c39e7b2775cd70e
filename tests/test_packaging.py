import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, posix_only


def test_help_needs_no_torch():
    code = """import sys
from annotated_transformer.cli.commands import _run, app, typer
for name in "", *typer.main.get_command(app).commands:
    assert _run([*name.split(), "--help"]) == (0, "")
assert "torch" not in sys.modules"""
    assert "--d-model" in subprocess.check_output([sys.executable, "-c", code], text=True)


@posix_only
def test_any_module_can_be_imported_first():
    code = """import importlib, os, pkgutil, torch, pydantic, typer, sacrebleu, annotated_transformer as at
for module in pkgutil.walk_packages(at.__path__, "annotated_transformer."):
    if "._" not in module.name:
        if not os.fork():
            importlib.import_module(module.name)
            os._exit(0)
        assert os.wait()[1] == 0, module.name
assert "train" in dir(at) and not hasattr(at, "nothing")"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_needs_no_extra():
    code = (
        "import sys, annotated_transformer.cli.commands as c; c.library.train; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "torch" in loaded
    assert not loaded & {
        "torchtext",
        "spacy",
        "matplotlib",
        "nbdev",
        "IPython",
        "ctranslate2",
        "tensorboard",
    }


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(tmp_path, route, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(*command, cwd=tmp_path):
        return subprocess.check_output(command, cwd=cwd, text=True)

    source = tmp_path / "source"
    shutil.copytree(ROOT / "annotated_transformer", source / "annotated_transformer")
    for path in ROOT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, source)
    if route == "wheel":
        run(
            sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source
        )  # by way of the sdist
        [target] = (tmp_path / "dist").glob("*.whl")
        [info] = (p for p in zipfile.Path(target).iterdir() if p.name.endswith(".dist-info"))
        metadata = info / "METADATA"
        assert "License-Expression: MIT AND LicenseRef-NonCommercial" in metadata.read_text("utf-8")
    else:
        run("git", "init", "-q", cwd=source), run("git", "add", ".", cwd=source)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-qm",
            "test",
            cwd=source,
        )
        target = f"git+{source.as_uri()}"
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", target)
    shutil.rmtree(source)
    # The dependencies are borrowed. A plain path does not bring the editable install with it.
    packages = Path(run(python, "-c", "import site; print(site.getsitepackages()[0])").strip())
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    assert run(python, "-c", "import annotated_transformer as a; print(a.__file__)").startswith(
        str(packages)
    )
    assert "try next" in run(python.with_name("annotated-transformer"), "demo", "--steps", "5")
