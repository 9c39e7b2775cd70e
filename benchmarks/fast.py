"""What each shortcut in `fast` gains on a real job, with it and without. Takes Multi30k's place."""

import statistics
import sys
import time
from contextlib import nullcontext
from itertools import islice
from unittest.mock import patch

import torch
from common import record

from annotated_transformer import Batch, Translator, language_loss, load_corpus, make_job
from annotated_transformer.decoding.cache import KeyValueCache
from annotated_transformer.decoding.sampling import Sampler
from annotated_transformer.fast import cache, products, rule, search
from annotated_transformer.language.generate import sampled_tokens
from annotated_transformer.language.settings import LanguageArchitecture
from annotated_transformer.pretrained.configs import Gpt2Config
from annotated_transformer.pretrained.gpt2 import make_gpt2
from annotated_transformer.runs import updates
from annotated_transformer.runs.options import Recipe
from annotated_transformer.runs.updates import Updater
from annotated_transformer.training.devices import pick_precision

ROUNDS = 5


def without_copy(name):
    return patch.dict(rule._copies, {name: lambda plain, *a, **k: plain(*a, **k)})


def gain(work, without) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    ratios = []
    for _ in range(ROUNDS + 1):  # the first warms up
        with without:
            slow = seconds()
        ratios.append(slow / seconds())
    return round(statistics.median(ratios[1:]), 2)


def cases(data: str):
    corpus, translator = load_corpus(data), Translator.load()
    sources = [source for source, _ in corpus.valid]

    def translating(count):
        return lambda: translator.translate(sources[:count], on_warning=lambda *_: None)

    def writing(model, prompt, count):
        return lambda: list(islice(sampled_tokens(model, [5] * prompt, 4096, Sampler(0)), count))

    def training(**options):
        job = make_job(corpus, steps=1000, **options)
        update = Updater(job.model, job.objective or job.loss, job.recipe)
        plans = (plan for epoch in range(1, 99) for plan in job.train.plan(epoch))
        return lambda: [update([job.train.batch(plan)], 0.001) for plan in islice(plans, 15)]

    sizes = {"layers": 4, "d_model": 128, "d_ff": 384, "heads": 4, "norm_first": True}
    writer = LanguageArchitecture(vocab=2000, positions="rotary", **sizes).build()
    update, windows = (
        Updater(writer, language_loss, Recipe(steps=1)),
        torch.randint(1, 2000, (2, 1025)),
    )
    gpt2 = make_gpt2(Gpt2Config.of({"n_layer": 6})).eval()
    products.use_products(gpt2)
    yield "fused attention", "a language model's step on 1,024 tokens", lambda: update([Batch(windows, windows)], 0.0), without_copy("MultiHeadedAttention._mix")  # fmt: skip
    yield "closed-form loss", "cpu steps with the whole vocabulary", training(scored_tokens=0), without_copy("chunked_loss")  # fmt: skip
    yield "batched search", "translating 20 sentences", translating(20), without_copy("n_best_search")  # fmt: skip
    yield "cache", "translating 300 sentences", translating(300), patch.object(search, "cache_for", lambda _: None)  # fmt: skip
    yield "room and turned keys", "200 tokens after 2,000", writing(writer.eval(), 2000, 200), patch.object(cache, "_QuickCache", KeyValueCache)  # fmt: skip
    yield "one-row product", "30 tokens from distilgpt2's shape", writing(gpt2, 5, 30), patch.object(torch, "get_num_threads", lambda: 1)  # fmt: skip
    if pick_precision("auto", torch.device("cpu")) == "bf16":
        yield "rounded rows", "cpu steps in bf16", training(), patch.object(updates, "fast_products", lambda *_: nullcontext())  # fmt: skip
    if products._CONVOLVE:
        yield "product as a convolution", "translating 300 sentences", translating(300), patch.object(products, "_CONVOLVE", False)  # fmt: skip


if __name__ == "__main__":
    gains = [
        {"shortcut": name, "job": job, "gain": gain(work, without)}
        for name, job, work, without in cases(sys.argv[1])
    ]
    record("fast", "make bench-fast", gains=gains)
