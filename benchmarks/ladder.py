"""The IWSLT chapter's recipes, one change at a time, at other lengths, and `train`. Takes the corpus.

Each run has one core, and two run at a time, which is quicker than one run on both. Its minutes
are that core's. All take two hours, so an interruption keeps the runs that had finished.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from common import ROOT, iwslt_chapter, record

from annotated_transformer import evaluate, train
from annotated_transformer.book.helpers import processor

FINISHED = ROOT / "runs" / "ladder"


class Run:
    """One training run of the chapter's own cells."""

    def __init__(
        self, dropout: float, optimizer: str, easier_start: bool = False, length: float = 1
    ):
        book = self.book = iwslt_chapter(sys.argv[1])
        book.STEPS = round(length * book.STEPS)
        began, self.model = time.process_time(), book.new_model(dropout)
        if easier_start:
            book.know_the_counts(self.model)
        opt, batches = (
            getattr(book, optimizer)(self.model),
            book.draw(easier_start * book.STEPS // 5),
        )
        self.checkpoints = book.fit(self.model, opt, batches)
        self.minutes = round((time.process_time() - began) / 60, 1)

    def averaged(self):
        self.book.average(self.model, self.checkpoints[-3:])
        return self

    def rung(self, alpha: float = 0.6):
        bleu = self.book.bleu(self.model, self.book.valid[::3], alpha).bleu
        loss = self.book.validation_loss(self.model)
        return {"loss": round(loss, 2), "bleu": round(bleu, 1), "minutes": self.minutes}


def paper():
    run = Run(0.1, "noam")
    return {"the paper's recipe": run.rung(), "averaging": run.averaged().rung()}


def without_dropout():
    return {"no dropout": Run(0.0, "noam").averaged().rung()}


def falling():
    return {"a rate that falls to zero": Run(0.0, "falling").rung()}


def muon():
    return {"Muon": Run(0.0, "muon").rung()}


def last():
    run = Run(0.0, "muon", easier_start=True)
    test = run.book.bleu(run.model, run.book.test, 1.2)
    return {
        "an easier start": run.rung(),
        "longer translations": run.rung(alpha=1.2),
        "Our loop": {"bleu": round(test.bleu, 1), "minutes": run.minutes},
        "settings": {"steps": run.book.STEPS, "signature": test.signature},
    }


def short():
    runs = {"Muon": False, "+ an easier start": True}
    runs = {name: Run(0.0, "muon", easier, length=0.25) for name, easier in runs.items()}
    return {
        "steps": runs["Muon"].book.STEPS,
        "rungs": {name: run.rung() for name, run in runs.items()},
    }


def hour():
    run = Run(0.1, "muon", easier_start=True, length=4)
    return {
        "steps": run.book.STEPS,
        **run.rung(alpha=1.2),
        "test": round(run.book.bleu(run.model, run.book.test, 1.2).bleu, 1),
        "translations": run.book.translate(run.model, list(run.book.sentences), 1.2),
    }


def library():
    book = iwslt_chapter(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        translator = train(book.corpus, folder, steps=book.STEPS, lowercase=True, precision="fp32")
        minutes = (time.process_time() - began) / 60
    valid = {
        alpha: round(evaluate(translator, book.valid[::3], beam=4, length_penalty=alpha).bleu, 1)
        for alpha in (0.6, 1.2, 1.8)
    }
    test = evaluate(translator, book.test, beam=4, length_penalty=max(valid, key=valid.get))
    return {"`train`": {"bleu": round(test.bleu, 1), "minutes": round(minutes, 1), "valid": valid}}


def on_one_core(job):
    torch.set_num_threads(1)
    kept = FINISHED / f"{job.__name__}.json"
    if not kept.exists():
        kept.write_text(json.dumps(job()))
    return json.loads(kept.read_text())


if __name__ == "__main__":
    FINISHED.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:
        longest_first = [hour, last, library, paper, muon, falling, without_dropout, short]
        found = dict(zip(longest_first, pool.map(on_one_core, longest_first), strict=True))
    rungs = found[paper] | found[without_dropout] | found[falling] | found[muon] | found[last]
    settings, test = rungs.pop("settings"), {"Our loop": rungs.pop("Our loop")} | found[library]
    results = {"rungs": rungs, "test": test, "hour": found[hour], "short": found[short]}
    record("ladder", "make bench-ladder", **settings, processor=processor(), **results)
    for kept in FINISHED.iterdir():
        kept.unlink()
