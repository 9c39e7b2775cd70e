"""A small version of the paper's table 3, on Multi30k's validation set. Takes Multi30k's path."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice, product
from multiprocessing import get_context

import torch
from common import record
from torch import nn

from annotated_transformer import (
    ChunkedLossCompute,
    LabelSmoothing,
    MultiHeadedAttention,
    NoamOpt,
    Translator,
    evaluate,
    load_corpus,
    make_model,
    run_epoch,
)
from annotated_transformer.data.batching import TokenBatches, encode_pairs
from annotated_transformer.data.tokenizers import BpeTokenizer

STEPS, SEEDS, D_MODEL, VOCAB, BATCH_TOKENS, WARMUP, PEAK, WORDS = (
    600,
    3,
    64,
    2000,
    512,
    150,
    0.006,
    10,
)
VARIANTS = [
    "baseline",
    "1 head",
    "16 heads",
    "no positions",
    "no score scaling",
    "no smoothing",
    "no warm-up",
    "post-norm",
    "untied",
]


class NoPositions(nn.Module):
    def forward(self, x, offset=0):
        return x


@cache
def data(source: str):
    """Pairs of at most WORDS German words, which even a short run can learn from."""
    corpus = load_corpus(source)
    training, validation = (
        [(de.lower(), en.lower()) for de, en in pairs if len(de.split()) <= WORDS]
        for pairs in (corpus.train, corpus.valid)
    )
    tokenizer = BpeTokenizer.learn({"both": [text for pair in training for text in pair]}, VOCAB)
    return tokenizer, encode_pairs(training, tokenizer), validation


def build(variant: str) -> nn.Module:
    heads = {"1 head": 1, "16 heads": 16}.get(variant, 4)
    model = make_model(
        VOCAB,
        VOCAB,
        2,
        D_MODEL,
        2 * D_MODEL,
        heads,
        0.0,
        norm_first=variant != "post-norm",
        tie_embeddings=variant != "untied",
    )
    if variant == "no positions":
        model.src_embed[1] = model.tgt_embed[1] = NoPositions()
    for attn in model.modules():
        if variant == "no score scaling" and isinstance(attn, MultiHeadedAttention):
            attn.query.register_forward_hook(lambda _, __, query, d_k=attn.d_k: query * d_k**0.5)
    return model


def run(job: tuple[str, str, int]) -> dict:
    source, variant, seed = job
    torch.set_num_threads(1)
    tokenizer, examples, validation = data(source)
    torch.manual_seed(seed)
    model, batches = build(variant), TokenBatches(examples, BATCH_TOKENS, seed=seed)
    adam = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), eps=1e-9, fused=True)
    opt = NoamOpt(D_MODEL, PEAK * (D_MODEL * WARMUP) ** 0.5, WARMUP, adam)
    if variant == "no warm-up":  # the same curve, but at its peak from the first step
        opt.rate = lambda: PEAK * min(1, (WARMUP / opt._step) ** 0.5)
    criterion = LabelSmoothing(VOCAB, 0, 0.0 if variant == "no smoothing" else 0.1)
    stream = (batch for epoch in range(STEPS) for batch in batches.epoch(epoch))
    run_epoch(islice(stream, STEPS), model, ChunkedLossCompute(model.generator, criterion, opt))
    held_out = TokenBatches(encode_pairs(validation, tokenizer), 2048).epoch()
    loss = run_epoch(
        held_out, model.eval(), ChunkedLossCompute(model.generator, LabelSmoothing(VOCAB, 0))
    )
    bleu = evaluate(Translator(model, tokenizer), validation, beam=1).bleu
    return {"variant": variant, "seed": seed, "loss": round(loss, 3), "bleu": round(bleu, 1)}


if __name__ == "__main__":
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        runs = list(pool.map(run, product(sys.argv[1:2], VARIANTS, range(SEEDS))))
    _, examples, validation = data(sys.argv[1])
    record(
        "ablations",
        "make bench-ablations",
        steps=STEPS,
        pairs=[len(examples), len(validation)],
        runs=runs,
    )
