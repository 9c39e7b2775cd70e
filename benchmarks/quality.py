"""Default settings: a release in its minutes, and today's code in a share of them.

The share is a half where the processor has bfloat16 instructions, and else three quarters. The
two take turns. Takes the places of Multi30k, the IWSLT14 sample and Tatoeba.
"""

import sys
import tempfile

import torch
from common import RELEASE, ROOT, check_out, record, timed_run

from annotated_transformer.runs.devices import pick_precision

SEEDS = 0, 1
MINUTES = {"Multi30k": 5, "IWSLT14 sample": 10, "Tatoeba": 2}

if __name__ == "__main__":
    share = 0.5 if pick_precision("auto", torch.device("cpu")) == "bf16" else 0.75
    runs = []
    with tempfile.TemporaryDirectory() as release:
        check_out(RELEASE, release)
        for (corpus, minutes), data in zip(MINUTES.items(), sys.argv[1:], strict=True):
            for seed in SEEDS:
                for name, code, budget in (
                    (RELEASE, release, minutes),
                    ("today", ROOT, share * minutes),
                ):
                    found = timed_run(code, data, ["test"], minutes=budget, seed=seed)
                    runs.append(
                        {"corpus": corpus, "code": name, "minutes": budget, "seed": seed, **found}
                    )
                    print(runs[-1], file=sys.stderr)
    record("quality", "make bench-quality", release=RELEASE, runs=runs)
