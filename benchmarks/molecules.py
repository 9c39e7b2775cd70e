"""The `long` preset on proteins and their ligands, against a model that never sees the protein."""

import csv
import math
import os
import random
import sys
import tempfile
import zipfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from common import record

from annotated_transformer import ModelFolder, Translator, load_corpus, train
from annotated_transformer.data.batching import TokenBatches, encode_pairs
from annotated_transformer.runs.trainer import validation_loss
from annotated_transformer.translation.loss import translation_loss

COLUMNS, STEPS = ("genetic_code", "canonical_smiles"), 800


def read_archive(path: str) -> list[tuple[str, str]]:
    with zipfile.ZipFile(path) as archive:
        names = [
            next(n for n in archive.namelist() if n.startswith(side))
            for side in ("proteins", "ligands")
        ]
        sides = [archive.read(name).decode().replace(" ", "").split() for name in names]
    return list(zip(*sides, strict=True))


def split_by_protein(pairs: list[tuple[str, str]]) -> dict[str, list[tuple[str, str]]]:
    """Proteins with over 200 pairs stay in training, so that no single one makes the score."""
    counts = Counter(protein for protein, _ in pairs)
    held = random.Random(0).sample(sorted(p for p in counts if counts[p] <= 200), 30)
    homes = dict(zip(held, ["valid"] * 10 + ["test"] * 20, strict=True))
    return {
        split: [pair for pair in pairs if homes.get(pair[0], "train") == split]
        for split in ("train", "valid", "test")
    }


def bits(translator: Translator, pairs: list[tuple[str, str]]) -> float:
    """Cross-entropy for each ligand character, counting the end mark as one."""
    batches = TokenBatches(encode_pairs(pairs, translator.tokenizer), 4096, seed=None)
    return round(validation_loss(translator.model, translation_loss, batches) / math.log(2), 3)


def swapped(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Each ligand with another protein of the same split."""
    proteins = sorted({protein for protein, _ in pairs})
    random.Random(0).shuffle(proteins)
    other = dict(zip(proteins, proteins[1:] + proteins[:1], strict=True))
    return [(other[protein], ligand) for protein, ligand in pairs]


def learn(
    splits: dict[str, list[tuple[str, str]]], options: dict[str, object]
) -> dict[str, object]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for split, pairs in splits.items():
            with Path(scratch, f"{split}.csv").open("w", newline="") as file:
                csv.writer(file).writerows([COLUMNS, *pairs])
        corpus, out = load_corpus(scratch, *COLUMNS), Path(scratch, "run")
        translator = train(
            corpus, out, "long", tokenizer="char", steps=STEPS, validate_every=STEPS // 8, **options
        )
        rows = ModelFolder(out).metrics()
    samples = {"train": random.Random(0).sample(splits["train"], 500), "test": splits["test"]}
    written = translator.translate(
        sorted({protein for protein, _ in splits["test"]}), on_warning=lambda *_: None
    )
    return {
        "validation": [
            [row["step"], round(row["valid_loss"] / math.log(2), 3)]
            for row in rows
            if "valid_loss" in row
        ],
        "right_protein": {split: bits(translator, pairs) for split, pairs in samples.items()},
        "wrong_protein": {
            split: bits(translator, swapped(pairs)) for split, pairs in samples.items()
        },
        "distinct_outputs": len(set(written)),
        "outputs_that_are_test_ligands": len(
            set(written) & {ligand for _, ligand in splits["test"]}
        ),
    }


def batches_in_an_epoch(pairs: list[tuple[str, str]], batch_tokens: int) -> int:
    examples = [([0] * (len(protein) + 1), [0] * (len(ligand) + 2)) for protein, ligand in pairs]
    return len(TokenBatches(examples, batch_tokens).plan(0))


if __name__ == "__main__":
    splits = split_by_protein(read_archive(sys.argv[1]))
    blind = {split: [("X", ligand) for _, ligand in pairs] for split, pairs in splits.items()}
    # The baseline's batches are sized to hold as many pairs as the others', on average.
    batches = batches_in_an_epoch(splits["train"], 1024)
    size = min(
        range(60, 400, 5), key=lambda n: abs(batches_in_an_epoch(blind["train"], n) - batches)
    )
    runs = {
        form: (splits, {"attention": form, "positions": "rotary"})
        for form in ("lsh", "exact", "dilated")
    }
    runs["no protein"] = blind, {"batch_tokens": size}
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(runs, pool.map(learn, *zip(*runs.values(), strict=True)), strict=True))
    known = {ligand for _, ligand in splits["train"]}
    record(
        "molecules",
        "make bench-molecules",
        seed=0,
        steps=STEPS,
        batches_in_an_epoch=batches,
        splits={split: [len(pairs), len({p for p, _ in pairs})] for split, pairs in splits.items()},
        test_ligands_in_training=sum(ligand in known for _, ligand in splits["test"]),
        runs=results,
    )
