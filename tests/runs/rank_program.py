"""Run by test_processes.py, alone and on two ranks: several runs, and what each rank saw."""

import sys
import time
from pathlib import Path
from unittest import mock

import own_models
import torch
from helpers import SMALL, gradients
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from annotated_transformer import load_corpus, train
from annotated_transformer.data.synthetic import synthetic_pairs
from annotated_transformer.runs.processes import joined
from annotated_transformer.runs.trainer import Trainer
from annotated_transformer.runs.updates import WithLoss

PAIRS = synthetic_pairs(45)
CORPUS = load_corpus(PAIRS[:40], valid=PAIRS[40:])
OPTIONS = {**SMALL, "dropout": 0.0, "clip": 0.0, "device": "cpu"}


def watched(folder, change_loss=lambda batch_number, loss: loss, corpus=CORPUS, **options):
    """Train, and return each update's batches, gradients and number of exchanges."""
    seen, exchanges, calls = [], [], iter(range(1, 10**6))
    update, forward = Trainer.train_step, WithLoss.forward

    def count(state, bucket):
        exchanges.append(bucket.is_last())
        return allreduce_hook(state, bucket)

    def watch(self, batches, rate):
        if self.ranks.size > 1 and not seen:
            self.engine.register_comm_hook(None, count)
        exchanges.clear()
        result = update(self, batches, rate)
        sources = [batch.src.tolist() for batch in batches]
        seen.append(
            {
                "sources": sources,
                "result": result,
                "gradients": gradients(self.model),
                "exchanges": sum(exchanges),
                "random": torch.get_rng_state(),
            }
        )
        return result

    with (
        mock.patch.object(Trainer, "train_step", watch),
        mock.patch.object(WithLoss, "forward", lambda *a: change_loss(next(calls), forward(*a))),
        mock.patch("annotated_transformer.runs.run._plot_losses"),
    ):
        train(corpus, folder, **OPTIONS | options)
    return seen


# Nine batches of one pair and five to validate: neither divides by two, and lengths differ.
RAGGED = {
    "corpus": load_corpus(PAIRS[:9], valid=PAIRS[40:]),
    "batch_tokens": 1,
    "epochs": 2,
    "lr": 1e-4,
}


def main(out):
    with joined(torch.device("cpu")) as ranks:
        assert ranks.size == 2

        def on_second_rank(change):
            return lambda number, loss: change(number, loss) if ranks.rank else loss

        def overflow_once(number, loss):
            loss.register_hook(lambda gradient: gradient * (torch.inf if number == 2 else 1))
            return loss

        runs = {
            "ragged-1": RAGGED,
            "ragged-2": RAGGED | {"accumulate": 2},
            "nan": {
                "steps": 3,
                "change_loss": on_second_rank(lambda n, loss: loss + torch.nan if n == 2 else loss),
            },
            "clock": {
                "minutes": 0.01,
                "change_loss": on_second_rank(lambda _, loss: time.sleep(0.1) or loss),
            },
            "patience": {"steps": 200, "lr": 3.0, "validate_every": 1, "patience": 1},
            "fp16": {"steps": 3, "precision": "fp16", "change_loss": on_second_rank(overflow_once)},
            "own": {
                "steps": 9,
                "build": lambda a: own_models.stateful(a),
                "callbacks": [lambda e: e.rank == 1 and e.step == 3],
            },
            "whole": {"steps": 4, "dropout": 0.3},
            "parts": {"steps": 2, "dropout": 0.3},
        }
        seen = {name: watched(out / name, **options) for name, options in runs.items()}
        watched(out / "parts", steps=4, dropout=0.3, resume=True)
        torch.save(seen, out / f"rank-{ranks.rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
