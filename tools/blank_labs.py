"""Write each lab's blank copy into the package, which hands it to the reader."""

import ast
import sys
from pathlib import Path

import nbformat
from book import ROOT, is_lab, pages, read, tagged
from nbformat import NotebookNode

BLANKS = Path("annotated_transformer", "stored", "labs")


def stub(answer: str) -> str:
    """An answer's signature and docstring, without its body."""
    [function] = ast.parse(answer).body
    head = answer.split("\n")[: function.body[0].end_lineno]
    return "\n".join([*head, "    raise NotImplementedError"])


def blank(lab: NotebookNode) -> NotebookNode:
    lab.cells = [cell for cell in lab.cells if not tagged(cell, "solved")]
    for cell in (cell for cell in lab.cells if cell.cell_type == "code"):
        cell.execution_count = None
        if "#| echo: false" not in cell.source:  # such a figure does not depend on the answers
            cell.outputs = []
            cell.source = "\n".join(
                x for x in cell.source.split("\n") if not x.startswith("#| fig-alt")
            )
        if tagged(cell, "answer"):
            cell.source, cell.metadata = stub(cell.source), {"tags": ["answer"]}
    return lab


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else ROOT) / BLANKS
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("*.ipynb"):
        old.unlink()
    for path in filter(is_lab, pages()):
        nbformat.write(blank(read(path)), folder / path.name)
