"""Time and extra memory of the loss, forward and backward, at the 2018 notebook's size."""

import json
import sys
import time

import torch
import torch.nn.functional as F
from common import in_fresh_process, peak_mib, record

from annotated_transformer import Generator, LabelSmoothing, chunked_loss, simple_loss

TOKENS, VOCAB, D_MODEL = 12_000, 36_000, 512


def measure(method: str, chunk_size: int) -> dict[str, float]:
    torch.manual_seed(0)
    generator, criterion = Generator(D_MODEL, VOCAB), LabelSmoothing(VOCAB, 0, 0.1)
    x, y = torch.randn(TOKENS, D_MODEL, requires_grad=True), torch.randint(1, VOCAB, (TOKENS,))
    losses = {
        "simple": lambda: simple_loss(generator, criterion, x, y),
        "F.cross_entropy": lambda: F.cross_entropy(
            generator.proj(x), y, ignore_index=0, label_smoothing=0.1, reduction="sum"
        ),
        "chunked": lambda: chunked_loss(generator, criterion, x, y, chunk_size),
    }
    before, start = peak_mib(), time.perf_counter()
    (losses[method]() / TOKENS).backward()
    return {"seconds": round(time.perf_counter() - start, 1), "mib": round(peak_mib() - before)}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        cases = [("simple", 0), ("F.cross_entropy", 0)]
        cases += [("chunked", size) for size in (64, 256, 1024, 4096)]
        runs = [
            {"method": m, "chunk_size": c, **in_fresh_process(__file__, m, c)} for m, c in cases
        ]
        record("loss", "make bench", seed=0, runs=runs)
