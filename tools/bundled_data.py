"""Write the bundled model's corpora: python tools/bundled_data.py TATOEBA MULTI30K IWSLT OUT.

Everything specific to German and English is here and in bundled_drills.py. The rest of the recipe
consists of options of `train`.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import regex

from annotated_transformer import Corpus, load_corpus

Pair = tuple[str, str]
WORD = regex.compile(r"\p{L}+")
OPENS_SENTENCE = regex.compile(r"(?:^\W*|[.!?][\"“”]? \W*|[:,] [\"„“»])$", regex.REVERSE)


def words_in(text: str) -> Iterator[tuple[regex.Match, str | None]]:
    """Yield each word with the previous word in lowercase, or with None if it starts a sentence."""
    previous = None
    for word in WORD.finditer(text):
        yield word, None if OPENS_SENTENCE.match(text, 0, word.start()) else previous
        previous = word[0].lower()


class Truecaser:
    """Learns each word's usual capitalization inside a sentence, given the previous word if possible."""

    def __init__(self, texts: Sequence[str], guess_by_ending: bool) -> None:
        self.forms, self.endings = defaultdict(Counter), defaultdict(Counter)
        for text in texts:
            for word, previous in words_in(text):
                if previous:
                    self.forms[word[0].lower()][word[0]] += 1
                    self.forms[previous, word[0].lower()][word[0]] += 1
        for word, forms in self.forms.items():
            if guess_by_ending and isinstance(
                word, str
            ):  # a compound is a noun if its last part is
                for start in range(len(word) - 1):
                    self.endings[word[start:]][forms.most_common(1)[0][0] != word] += 1

    def form(self, word: str, previous: str | None) -> str:
        for key in ((previous, word), word):
            if key in self.forms and (key == word or self.forms[key].total() > 1):
                return self.forms[key].most_common(1)[0][0]
        known = (self.endings[word[i:]] for i in range(len(word)) if word[i:] in self.endings)
        votes = next(known, Counter())
        return word.capitalize() if votes[True] > votes[False] else word

    def restore(self, text: str, fixed: dict[str, str]) -> str:
        restored, end = "", 0
        for word, previous in words_in(text):
            form = fixed.get(word[0]) or self.form(word[0], previous)
            restored += text[end : word.start()] + (
                form if previous else form[0].upper() + form[1:]
            )
            end = word.end()
        return restored + text[end:]


POLITE = ("sie", "ihnen", "ihre", "ihrem", "ihren", "ihrer", "ihres")


def restore_case(pair: Pair, german: Truecaser, english: Truecaser) -> Pair:
    source, target = (set(WORD.findall(side)) for side in pair)
    # An unknown word that is the same on both sides is a name.
    names = {w: w.capitalize() for w in source & target if w not in english.forms and len(w) > 2}
    you, others = target & {"you", "your"}, target & {"they", "them", "their", "she", "her"}
    polite = {w: w.capitalize() if you and not others else w for w in POLITE}
    return german.restore(pair[0], names | polite), english.restore(pair[1], names)


def keeps_its_numbers(pair: Pair) -> bool:
    """A pair that spells a number out, or converts miles, would teach the model to change it."""
    source, target = (sorted(regex.findall("[0-9]", side)) for side in pair)
    return not source or source == target


def write(corpus: Corpus, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    splits = {
        "train": filter(keeps_its_numbers, corpus.train),
        "valid": corpus.valid,
        "test": corpus.test,
    }
    for split, pairs in splits.items():
        for language, lines in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
            (folder / f"{split}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    from bundled_drills import make_drills

    *sources, out = sys.argv[1:]
    tatoeba, multi30k, talks = map(load_corpus, sources)
    cased = [*tatoeba.train, *multi30k.train]
    capitals = Truecaser([a for a, _ in cased], True), Truecaser([b for _, b in cased], False)
    train, valid = (
        [restore_case(p, *capitals) for p in split] for split in (talks.train, talks.valid)
    )
    everyday = [*tatoeba.train, *make_drills(tatoeba.train, Random(0))]
    write(replace(tatoeba, train=everyday), Path(out, "tatoeba"))
    write(multi30k, Path(out, "multi30k"))
    write(replace(talks, train=train, valid=valid), Path(out, "iwslt"))
