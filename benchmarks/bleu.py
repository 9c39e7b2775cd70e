"""BLEU on Multi30k's test set against minutes of training. Takes the data and JoeyNMT's Python."""

import json
import subprocess
import sys
from pathlib import Path

from common import record, train_and_score

from annotated_transformer import load_corpus

MINUTES = [1, 5]

if __name__ == "__main__":
    data, joey_python = sys.argv[1:]
    command = [joey_python, str(Path(__file__).with_name("joey.py")), data, *map(str, MINUTES)]
    joey = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    corpus = load_corpus(data)
    ours = [{"minutes": m, **train_and_score(corpus, corpus.test, minutes=m)} for m in MINUTES]
    record("bleu", "make bench-bleu", seed=0, runs={"cpu preset": ours, "JoeyNMT": joey})
