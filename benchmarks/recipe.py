"""From the paper's recipe to the `cpu` preset, one change at a time. Takes Multi30k's place."""

import sys

from common import record, train_and_score

from annotated_transformer import load_corpus

MINUTES = 0.5
START = {
    "layers": 4, "decoder_layers": 4, "vocab_size": 16_000, "tie_embeddings": False, "dropout": 0.1,
    "optimizer": "adam", "schedule": "noam", "lr": 0.005, "warmup": 50,
}  # fmt: skip
CHANGES = {  # each hands these options back to the preset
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
            {"change": change, **train_and_score(corpus, corpus.valid, minutes=MINUTES, **options)}
        )
    record("recipe", "make bench-recipe", seed=0, minutes=MINUTES, runs=runs)
