import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from helpers import ROOT


def test_importing_needs_no_extra():
    code = "import sys, annotated_transformer.cli.commands; print(*sys.modules)"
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
