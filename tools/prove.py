"""Store the fingerprints of the plain code, if the fast copies agree with it."""

import json
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
from torch import nn

import annotated_transformer as package
from annotated_transformer.fast import rule

PLAIN = [  # besides every part of a model
    "model.attention:MultiHeadedAttention._mix",
    "training.batch:Batch",
    "training.chunked_loss:chunked_loss",
    "decoding.beam_search:n_best_search",
    "decoding.cache:KeyValueCache",
    "long.groups:counted_attention",
    "translation.loss:translation_loss",
]


def fingerprints() -> dict[str, str]:
    found = {name: pkgutil.resolve_name(f"{package.__name__}.{name}") for name in PLAIN}
    for part in "model", "training", "long", "fast", "decoding", "language", "pretrained":
        for module in pkgutil.iter_modules([str(Path(package.__file__).with_name(part))]):
            module = import_module(f"{package.__name__}.{part}.{module.name}")
            for name, item in vars(module).items():
                is_part = isinstance(item, type) and issubclass(item, nn.Module)
                if is_part and item.__module__ == module.__name__:
                    found[f"{module.__name__.partition('.')[2]}:{name}"] = item
    return {name: rule.fingerprint(found[name]) for name in sorted(found)}


if __name__ == "__main__":
    today = fingerprints()
    rule._proved = lambda: set(today.values())  # on trial, in this process alone
    if pytest.main(
        ["--quiet", str(Path(__file__).parents[1] / "tests" / "model" / "test_fast.py")]
    ):
        sys.exit("A copy no longer gives what the plain code gives, so it stays out of use.")
    rule.PROVED.write_text(json.dumps(today, indent=1) + "\n", "utf-8")
