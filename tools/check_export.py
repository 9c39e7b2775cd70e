"""Fail unless the package is exactly what the notebooks export. Changes nothing."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT, PACKAGE = Path(__file__).parents[1], "annotated_transformer"


def modules(root: Path) -> dict[Path, bytes]:
    paths = [*(root / PACKAGE).rglob("*.py"), *(root / PACKAGE).glob("stored/labs/*.ipynb")]
    return {path.relative_to(root): path.read_bytes() for path in paths}


with tempfile.TemporaryDirectory() as scratch:
    copy = Path(scratch)
    shutil.copytree(ROOT / "nbs", copy / "nbs")
    (copy / PACKAGE).mkdir()
    for name in "pyproject.toml", f"{PACKAGE}/__init__.py", f"{PACKAGE}/__main__.py":
        shutil.copy(ROOT / name, copy / name)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=copy, check=True)
    subprocess.run([sys.executable, ROOT / "tools" / "blank_labs.py", copy], check=True)
    if stale := sorted({str(path) for path, _ in modules(copy).items() ^ modules(ROOT).items()}):
        sys.exit(f"Not what the notebooks export: {', '.join(stale)}. Run `make export`.")
print("The export is current.")
