"""From the paper's recipe to the foot of `ladder.py`, one change at a time. Takes Multi30k's place."""

import sys

from common import record, train_and_score

from annotated_transformer import load_corpus

MINUTES = 0.5
FOOT = {  # the ladder's first rung, with what a slow machine's preset adds for half a minute
    "layers": 4, "decoder_layers": 2, "d_model": 96, "tie_embeddings": True, "precision": "fp32",
    "scored_tokens": 0, "warmup": 9, "short_batches": 34,
}  # fmt: skip
START = {
    "layers": 4, "decoder_layers": 4, "vocab_size": 16_000, "tie_embeddings": False, "dropout": 0.1,
    "optimizer": "adam", "schedule": "noam", "lr": 0.005, "warmup": 50,
}  # fmt: skip
CHANGES = {  # each hands these options back to FOOT, or to the preset
    "4+4 layers, 16,000 untied tokens, dropout, Adam and Noam": [],
    "a small tied vocabulary": ["vocab_size", "tie_embeddings"],
    "a shallow decoder": ["decoder_layers", "layers"],
    "no dropout": ["dropout"],
    "a rate that decays to zero": ["schedule"],
    "Muon, with its rate and warm-up": ["optimizer", "lr", "warmup"],
}

if __name__ == "__main__":
    corpus, options, runs = load_corpus(sys.argv[1]), dict(START), []
    for change, names in CHANGES.items():
        options = {name: value for name, value in options.items() if name not in names}
        runs.append(
            {
                "change": change,
                **train_and_score(corpus, corpus.valid, minutes=MINUTES, **FOOT | options),
            }
        )
    record("recipe", "make bench-recipe", seed=0, minutes=MINUTES, runs=runs)
