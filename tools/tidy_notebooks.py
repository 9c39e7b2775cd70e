"""Lint and format the notebooks with their solutions, collapse figure code, and link the chapters.

With --check, change nothing, and fail if something would change.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from book import BOOK, ONWARD, ROOT, folded, is_chapter, pages, read, title, unfolded
from nbformat import NotebookNode


def collapse(cell: NotebookNode) -> None:
    """JupyterLab collapses what the site folds or leaves out, and shows only its first line."""
    if not re.search(r"^#\| (code-fold: true|echo: false)", cell.source, re.MULTILINE):
        cell.metadata.pop("jupyter", None)
        return
    cell.metadata["jupyter"] = {"source_hidden": True}
    lines = cell.source.split("\n")
    usual = "Code for the figure" if "#| fig-alt" in cell.source else "Code for the table"
    summary = next((x for x in lines if x.startswith("#| code-summary")), None)
    first = summary or f'#| code-summary: "{usual}"'
    cell.source = "\n".join([first, *(line for line in lines if line != summary)])


def onward(path: Path, order: list[Path]) -> NotebookNode:
    def link(other: Path, text: str) -> str:
        return f"[{text}]({Path(os.path.relpath(other, path.parent)).as_posix()})"

    place = order.index(path)
    links = [link(other, f"← {title(other)}") for other in order[:place][-1:]]
    links.append(link(BOOK / "index.ipynb", "Contents"))
    links.append(link(order[place + 1], f"{title(order[place + 1])} →"))
    return nbformat.v4.new_markdown_cell("***\n\n" + " · ".join(links), id=ONWARD)


def ruff(*arguments: object) -> int:
    program = Path(sys.executable).with_name("ruff")
    options = ["--config", ROOT / "pyproject.toml", "--quiet", "--no-cache"]
    return subprocess.run([program, *arguments, *options]).returncode


def main() -> int | str:
    checking, order, untidy = "--check" in sys.argv, pages(), []
    with tempfile.TemporaryDirectory() as scratch:
        copies = {
            path: Path(scratch, "-".join(path.relative_to(BOOK).parts))
            for path in [BOOK / "index.ipynb", *order]
        }
        for path, copy in copies.items():
            nbformat.write(unfolded(read(path)), copy)
        faults = ruff("check", "--fix", scratch) or ruff("format", scratch)
        for path, copy in copies.items():
            notebook = folded(read(copy))
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                collapse(cell)
            if is_chapter(path):
                notebook.cells = [c for c in notebook.cells if c.id != ONWARD]
                notebook.cells.append(onward(path, order))
            if notebook != read(path):
                untidy.append(os.path.relpath(path))
                if not checking:
                    nbformat.write(notebook, path)
    return f"Untidy: {', '.join(untidy)}. Run `make format`." if checking and untidy else faults


if __name__ == "__main__":
    sys.exit(main())
