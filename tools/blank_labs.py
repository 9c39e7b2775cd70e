"""Write each lab's blank copy into the package, where the `labs` command finds it."""

import sys
from pathlib import Path

from book import BLANKS, ROOT, is_lab, pages

from annotated_transformer.course.handouts import make_blank

folder = Path(sys.argv[1] if sys.argv[1:] else ROOT) / BLANKS
folder.mkdir(parents=True, exist_ok=True)
for old in folder.glob("*.ipynb"):
    old.unlink()
for path in filter(is_lab, pages()):
    (folder / path.name).write_bytes(make_blank(path))
