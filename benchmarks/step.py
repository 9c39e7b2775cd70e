"""A whole training step compared with torch.nn.Transformer, and a profile of ours."""

import math
from collections import Counter

import torch
import torch.nn.functional as F
from common import median_seconds, record
from torch import Tensor, nn

from annotated_transformer import Batch, ChunkedLossCompute, LabelSmoothing, make_model
from annotated_transformer.model.dropout import Dropout
from annotated_transformer.model.positions import sinusoids

VOCAB, D_MODEL, D_FF, HEADS, LAYERS, ROWS, LENGTH = 8000, 256, 1024, 4, 3, 64, 32
KINDS = {
    "matrix products": ("mm", "addmm", "addmm_", "bmm"),
    "random bits": ("random_", "bernoulli_"),
    "softmax": (
        "_softmax",
        "_log_softmax",
        "_softmax_backward_data",
        "_log_softmax_backward_data",
        "exp_",
    ),
    "LayerNorm": ("native_layer_norm", "native_layer_norm_backward"),
    "Adam": ("_fused_adam_",),
    "copies": ("copy_", "fill_"),
}


def ours(batch: Batch):
    model = make_model(VOCAB, VOCAB, LAYERS, D_MODEL, D_FF, HEADS, 0.1, tie_embeddings=True)
    adam = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    compute = ChunkedLossCompute(model.generator, LabelSmoothing(VOCAB, 0, 0.1), adam)
    return lambda: compute(
        model(batch.src, batch.trg, batch.src_mask, batch.trg_mask), batch.trg_y, batch.ntokens
    )


def torch_own(batch: Batch):
    model = nn.Transformer(
        D_MODEL, HEADS, LAYERS, LAYERS, D_FF, 0.1, batch_first=True, norm_first=True
    )
    words, bias = (
        nn.Parameter(torch.randn(VOCAB, D_MODEL) * D_MODEL**-0.5),
        nn.Parameter(torch.zeros(VOCAB)),
    )
    adam = torch.optim.Adam([words, bias, *model.parameters()], 1e-4, fused=True)
    positions, padding = sinusoids(LENGTH, D_MODEL).float(), batch.src == 0
    future = nn.Transformer.generate_square_subsequent_mask(LENGTH)

    def embed(ids: Tensor) -> Tensor:
        return F.dropout(F.embedding(ids, words) * math.sqrt(D_MODEL) + positions, 0.1)

    def step() -> None:
        hidden = model(
            embed(batch.src),
            embed(batch.trg),
            tgt_mask=future,
            tgt_is_causal=True,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        logits = F.linear(hidden, words, bias).flatten(0, 1)
        F.cross_entropy(
            logits, batch.trg_y.flatten(), ignore_index=0, label_smoothing=0.1
        ).backward()
        adam.step()
        adam.zero_grad()

    return step


def profile(step) -> dict[str, float]:
    """Milliseconds of one step, by kind of operation."""
    with torch.profiler.profile() as profiler:
        for _ in range(3):
            step()
    milliseconds = Counter(dict.fromkeys(KINDS, 0))
    for event in profiler.key_averages():
        name = event.key.removeprefix("aten::")
        kind = next((kind for kind, names in KINDS.items() if name in names), "other")
        milliseconds[kind] += event.self_cpu_time_total / 3000
    return {kind: round(value, 1) for kind, value in milliseconds.items()}


if __name__ == "__main__":
    torch.manual_seed(0)
    batch = Batch(
        torch.randint(1, VOCAB, (ROWS, LENGTH)), torch.randint(1, VOCAB, (ROWS, LENGTH + 1))
    )
    steps = {"ours": ours(batch), "nn.Transformer": torch_own(batch)}
    seconds = median_seconds(steps, rounds=15)
    x, weight, dropout = torch.randn(2048, D_FF), torch.randn(D_FF, D_MODEL), Dropout(0.1)
    parts = {
        "multiply": lambda: x * x,
        "F.dropout": lambda: F.dropout(x, 0.1),
        "our Dropout": lambda: dropout(x),
        "matrix product": lambda: x @ weight,
    }
    record(
        "step",
        "make bench",
        seed=0,
        tokens_per_second={name: round(ROWS * LENGTH / s) for name, s in seconds.items()},
        profile_ms={name: profile(step) for name, step in steps.items()},
        operation_ms={name: round(1000 * s, 2) for name, s in median_seconds(parts, 30).items()},
    )
