"""Write nbs/site/trigrams.js, which the page uses to tell whether a text looks German.

Usage: python tools/site_trigrams.py TATOEBA_FOLDER
"""

import json
import math
import sys
from collections import Counter, defaultdict

import regex
from book import ROOT

from annotated_transformer import load_corpus

HEADER = """\
// Written by tools/site_trigrams.py, from the training sentences of Tatoeba (CC BY 2.0, tatoeba.org).
// For each language, its common letter trigrams, run together and grouped by their cost: the
// negative natural logarithm of their frequency, rounded.
"use strict";
"""


def trigrams_by_cost(texts: list[str]) -> dict[int, str]:
    """A word is read in lowercase, with a space at each end."""
    counts = Counter[str]()
    for word in regex.findall(r"\p{L}+(?:'\p{L}+)?", " ".join(texts).lower()):
        counts.update(f" {word} "[i : i + 3] for i in range(len(word)))
    groups, total = defaultdict[int, str](str), counts.total()
    for trigram, count in sorted(counts.items()):
        if count >= 5:
            groups[round(math.log(total / count))] += trigram
    return dict(sorted(groups.items()))


if __name__ == "__main__":
    german, english = map(list, zip(*load_corpus(sys.argv[1]).train, strict=True))
    table = {"de": trigrams_by_cost(german), "en": trigrams_by_cost(english)}
    script = f"{HEADER}\nconst TRIGRAMS = {json.dumps(table, ensure_ascii=False, indent=2)};\n"
    (ROOT / "nbs" / "site" / "trigrams.js").write_text(script, "utf-8")
