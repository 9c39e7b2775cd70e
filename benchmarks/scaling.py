"""Loading, tokenizing and batching the IWSLT sample, and ten times as much. Takes its folder."""

import sys
import tempfile
import time
from pathlib import Path

from common import record

from annotated_transformer import load_corpus
from annotated_transformer.data.batching import TokenBatches, encode_pairs
from annotated_transformer.data.tokenizers import BpeTokenizer


def measure(sample: Path, copies: int) -> dict[str, float]:
    marks = []
    with tempfile.TemporaryDirectory() as folder:
        for name in "train.de", "train.en", "valid.de", "valid.en":
            Path(folder, name).write_bytes((sample / name).read_bytes() * copies)
        marks.append(time.perf_counter())
        corpus = load_corpus(folder)
        marks.append(time.perf_counter())
    tokenizer = BpeTokenizer.learn({"both": [text for pair in corpus.train for text in pair]}, 8000)
    marks.append(time.perf_counter())
    examples = encode_pairs(corpus.train, tokenizer)
    marks.append(time.perf_counter())
    cells = padding = 0
    for batch in TokenBatches(examples, 2048).epoch():
        cells += batch.src.numel() + batch.trg_y.numel()
        padding += int((batch.src == 0).sum() + (batch.trg_y == 0).sum())
    marks.append(time.perf_counter())
    stages = zip(["load", "learn BPE", "encode", "batch"], marks, marks[1:], strict=False)
    seconds = {stage: round(end - start, 2) for stage, start, end in stages}
    return {"pairs": len(corpus.train), "padding": round(padding / cells, 4), "seconds": seconds}


if __name__ == "__main__":
    runs = [measure(Path(sys.argv[1]), copies) for copies in (1, 10)]
    record("scaling", "make bench-data IWSLT=FOLDER", seed=0, runs=runs)
