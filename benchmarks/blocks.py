"""The better GPT's recipes, one change at a time, with two seeds each. Takes the text.

Two runs go at a time, each on one core. All take half an hour, so an interruption keeps the runs
that had finished. The steps are timed afterward, with the recipes taking turns.
"""

import json
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import torch
from common import ROOT, chapter, median_seconds, record

from annotated_transformer.book.helpers import processor
from annotated_transformer.model.modern import SwiGLU
from annotated_transformer.pretrained.llama import GroupedQueryAttention, MixtureOfExperts

FINISHED, SEEDS = ROOT / "runs" / "blocks", (0, 1)
book = chapter("07_gpt/03_better", TEXT=sys.argv[1])


def first_recipe(model):
    def lr_factor(taken):
        done = (taken + 1 - 100) / (book.STEPS - 100)
        return (taken + 1) / 100 if done <= 0 else 0.1 + 0.9 * (1 + math.cos(math.pi * done)) / 2

    adam = torch.optim.AdamW(model.parameters(), 0.001, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lr_factor)
    adam.register_step_post_hook(lambda *_: schedule.step())
    return adam


def with_groups(model):
    for layer in model.decoder.layers:
        layer.self_attn = GroupedQueryAttention(4, 128, groups=1)


def with_experts(model):
    for layer in model.decoder.layers:
        layer.feed_forward = MixtureOfExperts(128, [SwiGLU(128, 172) for _ in range(4)])


LLAMA = [book.with_rotary, book.with_swiglu, book.with_rmsnorm]
RECIPES = {  # the recipe that it builds on, the model's changes, and the optimizer
    "the first chapter's recipe": (None, [], first_recipe),
    "a bolder rate": ("the first chapter's recipe", [], book.bolder),
    "rotary positions": ("a bolder rate", LLAMA[:1], book.bolder),
    "SwiGLU": ("rotary positions", LLAMA[:2], book.bolder),
    "RMSNorm": ("SwiGLU", LLAMA, book.bolder),
    "Muon": ("RMSNorm", LLAMA, book.muon),
    "grouped queries": ("Muon", [*LLAMA, with_groups], book.muon),
    "experts": ("Muon", [*LLAMA, with_experts], book.muon),
}


def make_model_and_optimizer(name, seed=0):
    _, changes, optimizer = RECIPES[name]
    return (model := book.new_model(changes, seed)), optimizer(model)


def train_and_validate(job):
    torch.set_num_threads(1)
    result_file = FINISHED / "{} {}.json".format(*job)
    if not result_file.exists():
        model, opt = make_model_and_optimizer(*job)
        book.fit(model, opt, book.STEPS)
        result_file.write_text(json.dumps(round(book.mean_loss(model, book.validation), 4)))
    return json.loads(result_file.read_text())


if __name__ == "__main__":
    FINISHED.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        jobs = list(product(RECIPES, SEEDS))
        losses = dict(zip(jobs, pool.map(train_and_validate, jobs), strict=True))
    fresh = {name: make_model_and_optimizer(name) for name in RECIPES}
    seconds = median_seconds({name: partial(book.fit, *fresh[name], 5) for name in RECIPES}, 15)
    results = {
        name: {
            "before": before,
            "parameters": sum(p.numel() for p in fresh[name][0].parameters()),
            "losses": [losses[name, seed] for seed in SEEDS],
            "time": round(seconds[name] / seconds["the first chapter's recipe"], 2),
        }
        for name, (before, *_) in RECIPES.items()
    }
    record("blocks", "make bench-blocks", steps=book.STEPS, processor=processor(), rungs=results)
    for result_file in FINISHED.iterdir():
        result_file.unlink()
