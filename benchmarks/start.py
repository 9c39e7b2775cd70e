"""Memory and time from two text files to the first training step. Takes a corpus to draw from."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from common import in_fresh_process, peak_mib, record

from annotated_transformer import load_corpus, train

SIZES = 1_000_000, 4_500_000


def first_step(folder: str) -> None:
    def report(event):
        sys.exit(
            print(
                json.dumps(
                    {"seconds": round(time.perf_counter() - start), "mib": round(peak_mib())}
                )
            )
        )

    start = time.perf_counter()
    train(load_corpus(f"{folder}/pairs"), f"{folder}/run", minutes=10, callbacks=[report])


def measure(pairs: list, size: int) -> dict:
    """Each line joins a sentence and the first words of another, so that nearly all lines differ."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"pairs.{language}") for language in ("de", "en")]
        with paths[0].open("w", encoding="utf-8") as de, paths[1].open("w", encoding="utf-8") as en:
            for _ in range(size):
                for file, first, second in zip(
                    (de, en), rng.choice(pairs), rng.choice(pairs), strict=True
                ):
                    print(first, *second.split()[:8], file=file)
        written = round(sum(path.stat().st_size for path in paths) / 2**20)
        return {
            "pairs": size,
            "text_mib": written,
            **in_fresh_process(__file__, "--first-step", folder),
        }


if __name__ == "__main__":
    if sys.argv[1] == "--first-step":
        first_step(sys.argv[2])
    pairs = list(load_corpus(sys.argv[1]).train)
    record("start", "make bench-start IWSLT=FOLDER", runs=[measure(pairs, size) for size in SIZES])
