"""The memory that `train --task lm` needs for each character of its text: text_memory.py TEXT.

The text is repeated to 10 and to 100 million characters, and each is trained on for one step in a
fresh process. The difference between the two peaks leaves out what doesn't grow with the text.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import in_fresh_process, peak_mib, record

from annotated_transformer import train
from annotated_transformer.language.text import read_running_text

SIZES = 10_000_000, 100_000_000
TOKENIZERS = "bpe", "char"


def main(source):
    text, peaks = read_running_text(source), {tokenizer: [] for tokenizer in TOKENIZERS}
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            path = Path(folder, f"{size}.txt")
            path.write_text((text * (size // len(text) + 1))[:size], encoding="utf-8")
            for tokenizer in TOKENIZERS:
                peaks[tokenizer].append(in_fresh_process(__file__, path, tokenizer))
    runs = {
        tokenizer: {
            "mib": [small, large],
            "bytes_per_character": round((large - small) * 2**20 / (SIZES[1] - SIZES[0]), 1),
        }
        for tokenizer, (small, large) in peaks.items()
    }
    record("text_memory", "make bench-text-memory", characters=SIZES, runs=runs)


def measure(path, tokenizer):
    train(path, f"{path}.{tokenizer}", task="lm", steps=1, tokenizer=tokenizer)
    print(json.dumps(round(peak_mib())))


if __name__ == "__main__":
    (main if len(sys.argv) == 2 else measure)(*sys.argv[1:])
