"""Run notebooks, each in a fresh kernel, and with --save store their outputs."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

BOOK = Path(__file__).parents[1] / "nbs"
TRAINING_RUNS = {"01_your_own_idea.ipynb", "06_iwslt.ipynb", "07_classic_route.ipynb"}


class Client(NotebookClient):
    """Keeps standard error, where the progress bars are, out of the stored outputs."""

    echo = False

    def output(self, outs, msg, display_id, cell_index):
        if msg["msg_type"] == "stream":
            name, text = msg["content"]["name"], msg["content"]["text"]
            if self.echo:
                print(text, end="", file=getattr(sys, name), flush=True)
            if name == "stderr":
                return None
        return super().output(outs, msg, display_id, cell_index)


def run(path: Path, save: bool, echo: bool) -> bool:
    notebook, start = nbformat.read(path, as_version=4), time.monotonic()
    client = Client(
        notebook,
        timeout=None,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    )
    client.echo, client.extra_arguments = echo, ["--log-level=ERROR"]
    try:
        client.execute()
    except CellExecutionError as error:
        print(f"FAILED {os.path.relpath(path)}\n{error}", flush=True)
        return False
    if save:
        notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
        nbformat.write(notebook, path)
    print(f"ok {os.path.relpath(path)} ({time.monotonic() - start:.0f} s)", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        help="default: all, with training runs shortened and not saved",
    )
    parser.add_argument("--save", action="store_true")
    arguments = parser.parse_args()
    paths = arguments.paths or sorted(
        p for p in BOOK.rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts
    )
    if len(arguments.paths) == 1:
        return not run(paths[0], arguments.save, echo=True)
    saves = [arguments.save and path.name not in TRAINING_RUNS for path in paths]
    with (
        tempfile.TemporaryDirectory() as runs,
        ProcessPoolExecutor(min(os.cpu_count() or 1, 4)) as pool,
    ):
        os.environ.update(
            BOOK_DATA="synthetic",
            BOOK_MINUTES="0.02",
            BOOK_STEPS="2",
            BOOK_RUNS=runs,
            OMP_NUM_THREADS="1",
        )
        passed = list(pool.map(partial(run, echo=False), paths, saves))
    print(f"notebooks: {sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
