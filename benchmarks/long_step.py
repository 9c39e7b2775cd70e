"""Time and memory of a training step by source length, for our variants and reformer-pytorch."""

import json
import sys
import time
from importlib.metadata import version

import torch
import torch.nn.functional as F
from common import in_fresh_process, peak_mib, record

from annotated_transformer import Architecture, Batch, Job
from annotated_transformer.runs.presets import translation_preset, with_preset
from annotated_transformer.runs.run import Run
from annotated_transformer.runs.trainer import Trainer
from annotated_transformer.translation.loss import translation_loss

VOCAB, TARGET, PEER = 64, 128, "reformer-pytorch"
LENGTHS = [2**n for n in range(10, 16)]
FORMS = {
    "exact": {"attention": "exact"},
    "dilated": {"attention": "dilated"},
    "lsh": {"attention": "lsh"},
    "lsh, reversible": {"attention": "lsh", "reversible": True, "ff_chunk": 2048},
}


def ours(form: str, batch: Batch, **sizes: int):
    given = {"preset": "long", **FORMS[form], **sizes}
    options = with_preset(translation_preset(given), given)
    model = Architecture.pick(vars(options) | {"vocab": VOCAB}).build()
    trainer = Trainer(Job(None, model, translation_loss, None, None, options), Run("unused"))
    return lambda: trainer.train_step([batch], 1e-4)[0]


def peer(batch: Batch):
    from reformer_pytorch import ReformerLM

    size = {
        "num_tokens": VOCAB,
        "dim": 128,
        "depth": 2,
        "heads": 4,
        "dim_head": 32,
        "n_hashes": 4,
        "bucket_size": 64,
    }
    encoder = ReformerLM(**size, max_seq_len=batch.src.size(1), return_embeddings=True)
    decoder = ReformerLM(**size, max_seq_len=TARGET, causal=True)
    adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-4, fused=True)

    def step() -> float:
        loss = F.cross_entropy(decoder(batch.trg, keys=encoder(batch.src))[0], batch.trg_y[0])
        loss.backward()
        adam.step()
        adam.zero_grad()
        return loss.item()

    return step


def measure(form: str, length: int, steps: int = 3, **sizes: int) -> dict[str, float]:
    torch.manual_seed(0)
    batch = Batch(torch.randint(4, VOCAB, (1, length)), torch.randint(4, VOCAB, (1, TARGET + 1)))
    step, times = peer(batch) if form == PEER else ours(form, batch, **sizes), []
    while len(times) < steps and sum(times) < 20:
        start = time.perf_counter()
        assert 0 < step() < float("inf")
        times.append(time.perf_counter() - start)
    return {"seconds": round(min(times), 3), "steps": len(times), "mib": round(peak_mib())}


if __name__ == "__main__" and len(sys.argv) > 1:
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
elif __name__ == "__main__":
    runs = [
        {"form": form, "length": n, **in_fresh_process(__file__, form, n)}
        for n in LENGTHS
        for form in [*FORMS, PEER]
    ]
    record("long_step", "make bench-long", seed=0, peer=f"{PEER} {version(PEER)}", runs=runs)
