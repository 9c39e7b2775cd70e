"""Lint and format the notebooks with their solutions, and write their generated cells.

With --check, change nothing, and fail if something would change.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from book import (
    BOOK,
    COLAB,
    ONWARD,
    ROOT,
    SETUP,
    TRAINING_RUNS,
    downloads,
    folded,
    is_appendix,
    is_chapter,
    is_lab,
    notebooks,
    pages,
    read,
    tagged,
    title,
    unfolded,
)
from nbformat import NotebookNode
from setup_cells import address, setup_cells


def collapse(cell: NotebookNode) -> None:
    """JupyterLab collapses what the site folds or leaves out, and shows only its first line."""
    if tagged(cell, "answer"):
        cell.metadata["jupyter"] = {"source_hidden": True}
        return
    if not re.search(r"^#\| (code-fold: true|echo: false)", cell.source, re.MULTILINE):
        cell.metadata.pop("jupyter", None)
        return
    cell.metadata["jupyter"] = {"source_hidden": True}
    lines = cell.source.split("\n")
    default = "Code for the figure" if "#| fig-alt" in cell.source else "Code for the table"
    summary = next((x for x in lines if x.startswith("#| code-summary")), None)
    first = summary or f'#| code-summary: "{default}"'
    cell.source = "\n".join([first, *(line for line in lines if line != summary)])


def navigation_cell(path: Path, order: list[Path]) -> NotebookNode:
    def link(other: Path, text: str) -> str:
        return f"[{text}]({Path(os.path.relpath(other, path.parent)).as_posix()})"

    place = order.index(path)
    links = [link(other, f"← {title(other)}") for other in order[:place][-1:]]
    links.append(link(BOOK / "index.ipynb", "Contents"))
    links += [link(other, f"{title(other)} →") for other in order[place + 1 :][:1]]
    tags = {"tags": ["solved"]} if is_lab(path) else {}  # a blank lab goes out without the book
    return nbformat.v4.new_markdown_cell("***\n\n" + " · ".join(links), id=ONWARD, metadata=tags)


def contents() -> str:
    listing = (BOOK / "_quarto.yml").read_text("utf-8")
    rows = ["| Part | Chapters |", "|---|---|"]
    for section in listing.split("- section: ")[1:]:
        names = (name for name in re.findall(r"\S+\.ipynb", section) if not is_lab(BOOK / name))
        links = (f"[{title(BOOK / name)}]({name})" for name in names)
        rows.append(f"| {section.splitlines()[0]} | {' · '.join(links)} |")
    return "\n".join(rows)


def write_generated_cells(path: Path, notebook: NotebookNode, order: list[Path]) -> None:
    if is_chapter(path) or path.parent.name == "labs":
        if not is_chapter(path):  # no link leads a student to a solved lab
            order = [x for x in order if x.parent == path.parent and is_lab(x) == is_lab(path)]
        counts = {cell.id: cell.get("execution_count") for cell in notebook.cells}
        notebook.cells = [cell for cell in notebook.cells if cell.id not in (ONWARD, SETUP, COLAB)]
        notebook.cells[1:1] = setup_cells(path, notebook, address())
        notebook.cells.append(navigation_cell(path, order))
        for cell in (cell for cell in notebook.cells if cell.id == SETUP):
            cell.execution_count = counts.get(SETUP)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code" and is_appendix(path)):
        cell.outputs, cell.execution_count = [], None
    if path.stem in TRAINING_RUNS or downloads(path):  # nbdev-test cannot shorten them
        notebook.metadata["nbdev"] = {"skip_exec": "true"}
    for cell in (cell for cell in notebook.cells if cell.id == "contents"):
        cell.source = contents()


def ruff(*arguments: object) -> int:
    program = Path(sys.executable).with_name("ruff")
    options = ["--config", ROOT / "pyproject.toml", "--quiet", "--no-cache"]
    return subprocess.run([program, *arguments, *options]).returncode


def main() -> int | str:
    checking, order, untidy = "--check" in sys.argv, pages(), []
    with tempfile.TemporaryDirectory() as scratch:
        copies = {
            path: Path(scratch, "-".join(path.relative_to(BOOK).parts)) for path in notebooks()
        }
        for path, copy in copies.items():
            nbformat.write(unfolded(read(path)), copy)
        errors = ruff("check", "--fix", scratch) or ruff("format", scratch)
        for path, copy in copies.items():
            notebook = folded(read(copy))
            write_generated_cells(path, notebook, order)
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                collapse(cell)
            if notebook != read(path):
                untidy.append(os.path.relpath(path))
                if not checking:
                    nbformat.write(notebook, path)
    return f"Untidy: {', '.join(untidy)}. Run `make format`." if checking and untidy else errors


if __name__ == "__main__":
    sys.exit(main())
