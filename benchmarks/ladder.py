"""From a release to today's `cpu` preset, one change at a time. Takes Multi30k's place.

A rung that only makes a step quicker keeps the number of steps. A rung that makes a step better
gets fewer: as many as it needs for the same validation loss.
"""

import sys
import tempfile

from common import RELEASE, ROOT, check_out, record, timed_run

SEEDS = 0, 1
START = {
    "steps": 400, "layers": 4, "decoder_layers": 2, "d_model": 96, "d_ff": 256, "batch_tokens": 1024,
    "tie_embeddings": True, "precision": "fp32", "validate_every": 10**6,
}  # fmt: skip
RUNGS = {
    "keep freed memory": {"scored_tokens": 0},
    "score a sample of tokens": {"scored_tokens": 1024},
    "bf16 products": {"precision": "auto"},
    "three encoder layers": {"layers": 3},
    "untied embeddings": {"tie_embeddings": False, "steps": 340},
}

if __name__ == "__main__":
    runs = []
    with tempfile.TemporaryDirectory() as release:
        check_out(RELEASE, release)
        for seed in SEEDS:
            options = {**START, "seed": seed}
            for name, change in {RELEASE: {}, **RUNGS}.items():
                options |= change
                found = timed_run(
                    release if name == RELEASE else ROOT, sys.argv[1], ["valid"], **options
                )
                runs.append({"change": name, "seed": seed, **found})
                print(runs[-1], file=sys.stderr)
    record("ladder", "make bench-ladder", release=RELEASE, runs=runs)
