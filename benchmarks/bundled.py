"""The bundled model's scores: bundled.py TATOEBA MULTI30K IWSLT [SPLIT [MODEL]].

SPLIT is test, or valid for tuning, which records nothing.
"""

import json
import re
import sys
from pathlib import Path
from random import Random

from common import ROOT, record
from num2words import num2words

from annotated_transformer import Translator, evaluate, load_corpus
from annotated_transformer.translation.scoring import score

sys.path.append(str(ROOT / "tools"))
PROBES = json.loads(Path(__file__).with_name("probes.json").read_text(encoding="utf-8"))


def bleu_by_typing_style(translator: Translator, pairs: list) -> dict[str, float]:
    """BLEU, ignoring case and final punctuation, for each way of typing the source."""
    ways = {
        "as written": str,
        "no capitals": str.lower,
        "all capitals": str.upper,
        "no final stop": lambda s: s.rstrip(".!?"),
    }
    references, found = [target.rstrip(".!?") for _, target in pairs], {}
    for name, typed in ways.items():
        lines = translator.translate([typed(source) for source, _ in pairs])
        found[name] = score([x.rstrip(".!?") for x in lines], references, lowercase=True).bleu
    return found


def bleu_on_paragraphs(translator: Translator, pairs: list) -> dict[str, float]:
    """BLEU on paragraphs of five sentences, translated whole and as the sentences alone."""
    sources, references = zip(*pairs, strict=True)

    def join_lines(lines):
        return [" ".join(lines[i : i + 5]) for i in range(0, len(lines), 5)]

    outputs = {
        "sentences alone": join_lines(translator.translate(sources)),
        "paragraphs": translator.translate(join_lines(sources)),
    }
    return {
        name: score(lines, join_lines(references), lowercase=True).bleu
        for name, lines in outputs.items()
    }


def copy_accuracy(translator: Translator, cases: list[tuple[str, str]]) -> float:
    """The percentage copied correctly. Case counts for a cased model. A number may swap . and ,"""
    lines, found = translator.translate([source for source, _ in cases]), 0
    for (_, kept), line in zip(cases, lines, strict=True):
        pattern = re.escape(kept) if re.search("[A-Za-z]", kept) else re.sub("[.,]", "[.,]", kept)
        flags = re.IGNORECASE if translator.text.lowercase else 0
        found += bool(re.search(rf"(?<!\w){pattern}(?!\d|[^\W\d](?<=[^\W\d]{{2}}))", line, flags))
    return 100 * found / len(cases)


def copying_cases(pairs: list, split: str, seen: set[str]) -> dict[str, list[tuple[str, str]]]:
    """Each split has its own half of the probes. Names from the training data are left out."""
    rng, probes = Random(0), {name: items[split == "test" :: 2] for name, items in PROBES.items()}
    people, places = (
        [n for n in probes[kind] if n.lower() not in seen] for kind in ("people", "places")
    )
    about_tom = [a for a, b in pairs if len(re.findall(r"\bTom\b", a)) == 1 and "Tom" in b]
    names = [(re.sub(r"\bTom\b", name := rng.choice(people), a), name) for a in about_tom]
    shapes = {
        "{small}": lambda: str(rng.randrange(2, 29)), "{any}": lambda: str(rng.randrange(2, 10 ** rng.randint(2, 5))),
        "{year}": lambda: str(rng.randrange(1700, 2100)), "{price}": lambda: f"{rng.randrange(300)},{rng.randrange(10, 100)}",
        "{time}": lambda: f"{rng.randrange(1, 24)}:{rng.randrange(60):02}", "{large}": lambda: f"{rng.randrange(1, 999)}.{rng.randrange(10)}00",
        "{long}": lambda: str(rng.randrange(10**6, 10**10)), "{person}": lambda: rng.choice(people), "{place}": lambda: rng.choice(places),
        "{kept}": lambda: rng.choice(PROBES["kept"]),
    }  # fmt: skip

    def fill_templates(kind: str) -> list[tuple[str, str]]:
        cases = []
        for template in probes[kind] * 10:
            values = {slot: sample() for slot, sample in shapes.items() if slot in template}
            sentence = template.format(**{slot[1:-1]: value for slot, value in values.items()})
            cases += [(sentence, value) for value in values.values()]
        return cases

    return {
        "names in place of Tom": names,
        "surnames and places": fill_templates("with names"),
        "numbers": fill_templates("with numbers"),
        "addresses and emoji": fill_templates("with addresses"),
    }


def number_word_cases(split: str) -> dict[str, list[tuple[str, str]]]:
    """Numbers and times that the drills leave out, in sentences that are not Tatoeba's."""
    from bundled_drills import clock_time, number_word, sample_in_split

    rng, cases = Random(0), {}
    for name, make in {"number words": number_word, "clock times": clock_time}.items():
        forms = PROBES[f"with {name}"][split == "test" :: 2]
        phrases = (sample_in_split(make, rng, split) for _ in range(200))
        cases[name] = [(rng.choice(forms).format(de), en) for de, en in phrases]
    return cases


def number_word_accuracy(translator: Translator, cases: list[tuple[str, str]]) -> float:
    """The percentage with the right words, or the same in digits, and no further number word."""

    def in_words(text: str) -> list[str]:
        text = re.sub(r"(\d+):30", r"half past \1", text.lower().replace("after", "past"))
        text = re.sub(r"\d[\d,]*", lambda m: num2words(m[0].replace(",", "")), text)
        text = re.sub(r"\ba (?=hundred|thousand)", "one ", text)
        return re.findall(r"[a-z]+", re.sub(r"\b(a|and|minutes|o'clock)\b", "", text))

    numbers = {word for n in [*range(2, 101), 1000] for word in in_words(str(n))} - {"one"}
    right = 0
    for (_, english), line in zip(
        cases, translator.translate([de for de, _ in cases]), strict=True
    ):
        wanted, found = in_words(english), in_words(line)
        same = [w for w in wanted if w in numbers] == [w for w in found if w in numbers]
        right += same and f" {' '.join(wanted)} " in f" {' '.join(found)} "
    return 100 * right / len(cases)


def negation_accuracy(translator: Translator, pairs: list) -> float:
    """The percentage of translations that are negated with "nicht" or "kein", but not without it."""
    english_negation = re.compile(r"(?i)\b(not|no|cannot|never|nothing|nobody|none|neither)\b|n't")
    german_negation = re.compile(r" nicht\b|\bk(?=eine?[mnrs]?\b)")
    negated = [
        a
        for a, b in pairs
        if len(german_negation.findall(a)) == len(english_negation.findall(b)) == 1
    ]
    lines = (
        translator.translate(side)
        for side in (negated, [german_negation.sub("", a) for a in negated])
    )
    return (
        100
        * sum(
            bool(english_negation.search(a) and not english_negation.search(b))
            for a, b in zip(*lines, strict=True)
        )
        / len(negated)
    )


def measure(
    translator: Translator, sets: dict[str, list], cases: dict[str, list], word_cases: dict
) -> dict:
    scores = {name: evaluate(translator, pairs) for name, pairs in sets.items() if name != "IWSLT"}
    talks = translator.translate([source for source, _ in sets["IWSLT"]])
    scores["IWSLT"] = score(talks, [target for _, target in sets["IWSLT"]], lowercase=True)
    long = [
        (line, b) for line, (a, b) in zip(talks, sets["IWSLT"], strict=True) if len(a.split()) >= 30
    ]
    scores["IWSLT, 30 words or more"] = score(*map(list, zip(*long, strict=True)), lowercase=True)
    found = {
        "bleu": {name: result.bleu for name, result in scores.items()},
        "chrf": {name: result.chrf for name, result in scores.items()},
        "typing": bleu_by_typing_style(translator, sets["Tatoeba"])
        | bleu_on_paragraphs(translator, sets["Tatoeba"]),
        "intact": {name: copy_accuracy(translator, own) for name, own in cases.items()},
        "meaning": {name: number_word_accuracy(translator, own) for name, own in word_cases.items()}
        | {"negation": negation_accuracy(translator, sets["Tatoeba"])},
    }
    rounded = {kind: {name: round(x, 1) for name, x in own.items()} for kind, own in found.items()}
    return rounded | {"signatures": {name: result.signature for name, result in scores.items()}}


if __name__ == "__main__":
    corpora = dict(
        zip(("Tatoeba", "Multi30k", "IWSLT"), map(load_corpus, sys.argv[1:4]), strict=True)
    )
    split, model = (*sys.argv[4:], None, None)[:2]
    sets = {name: getattr(corpus, split or "test") for name, corpus in corpora.items()}
    seen = {
        w
        for c in corpora.values()
        for pair in c.train
        for w in re.findall(r"\w+", " ".join(pair).lower())
    }
    cases = copying_cases(sets["Tatoeba"], split or "test", seen)
    word_cases = number_word_cases(split or "test")
    if split == "valid":
        print(
            measure(Translator.load(model), sets | {"IWSLT": sets["IWSLT"][::7]}, cases, word_cases)
        )
        sys.exit()
    scores = measure(Translator.load(model), sets, cases, word_cases)
    record("bundled", "make bench-bundled", **scores, cases={k: len(v) for k, v in cases.items()})
