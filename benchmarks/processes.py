"""Tokens per second for two ranks with one thread each, and for one rank with one or two threads."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import torch
from common import record

from annotated_transformer import load_corpus, make_job
from annotated_transformer.runs.processes import joined
from annotated_transformer.runs.run import Run
from annotated_transformer.runs.trainer import Trainer

STEPS, ROUNDS = 40, 3
SIZES = {  # fixed, so that every launch trains the same model whatever its speed
    "layers": 3, "decoder_layers": 2, "d_model": 128, "d_ff": 384, "tie_embeddings": True,
    "batch_tokens": 2048, "precision": "fp32",
}  # fmt: skip
LAUNCHES = {  # ranks, batches in each rank's update, threads in each rank
    "one rank": (1, 1, 1),
    "two ranks": (2, 1, 1),
    "one rank, two threads": (1, 2, 2),
}


def work(data: str, accumulate: int) -> None:
    corpus = load_corpus(data)
    corpus, ends = load_corpus(corpus.train, valid=corpus.valid[:2]), []
    with joined(torch.device("cpu")) as ranks, tempfile.TemporaryDirectory() as folder:
        assert ranks.size == int(os.environ["WORLD_SIZE"])
        job = ranks.from_first(lambda: make_job(corpus, steps=1700, short_batches=0, **SIZES))
        recipe = replace(
            job.recipe, minutes=None, steps=STEPS, validate_every=STEPS, accumulate=accumulate
        )

        def note(event) -> None:
            if event.kind == "step":
                ends.append((time.time(), trainer.progress.tokens))

        trainer = Trainer(replace(job, recipe=recipe), Run(folder, ranks), callbacks=[note])
        trainer.fit()
    # Skip the first steps and the last one, so that startup and validation are not timed.
    (start, before), (end, after) = ends[4], ends[-2]
    if ranks.rank == 0:
        print(
            json.dumps([(after - before) / (end - start), job.description.architecture.parameters])
        )


def launch(data: str, ranks: int, accumulate: int, threads: int) -> list[float]:
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", str(ranks)]
    command += ["--master_addr", "127.0.0.1", __file__, data, str(accumulate)]
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


if __name__ == "__main__" and "RANK" in os.environ:
    work(sys.argv[1], int(sys.argv[2]))
elif __name__ == "__main__":
    rounds = [
        {name: launch(sys.argv[1], *how) for name, how in LAUNCHES.items()} for _ in range(ROUNDS)
    ]
    speeds = {name: [round(run[name][0]) for run in rounds] for name in LAUNCHES}
    record(
        "processes",
        "make bench-processes",
        seed=0,
        parameters=rounds[0]["one rank"][1],
        rounds=speeds,
        tokens_per_second={name: statistics.median(values) for name, values in speeds.items()},
    )
