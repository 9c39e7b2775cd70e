"""Synthetic pairs ("drills") for what is rare in the corpora: numbers, times, dates, names and tags.

Most are made by replacing a phrase in a Tatoeba sentence with another of the same kind.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from random import Random

import regex
from num2words import num2words

from annotated_transformer.data.variation import invent_name

Pair = tuple[str, str]
WORD = regex.compile(r"\p{L}+")
NUMBERS = {
    "zwei": "two", "drei": "three", "vier": "four", "fünf": "five", "sechs": "six", "sieben": "seven",
    "acht": "eight", "neun": "nine", "zehn": "ten", "elf": "eleven", "zwölf": "twelve", "dreizehn": "thirteen",
    "fünfzehn": "fifteen", "zwanzig": "twenty", "dreißig": "thirty", "vierzig": "forty", "fünfzig": "fifty",
}  # fmt: skip
TITLES = {
    "Tom": [("Herr", "Mr."), ("Herr", "Mr."), ("Dr.", "Dr."), ("Professor", "Professor")],
    "Mary": [("Frau", "Ms.")],
}


def whole_phrase(word: str) -> regex.Pattern:
    return regex.compile(rf"(?<![\w-]){word}(?![\w-]| (?:hundred|thousand))", regex.IGNORECASE)


def replace_phrase(pair: Pair, old: Pair, new: Pair) -> Iterator[Pair]:
    if old[0].lower() in pair[0].lower():
        (source, a), (target, b) = (
            whole_phrase(o).subn(n, s) for s, o, n in zip(pair, old, new, strict=True)
        )
        if a == b == 1:
            yield source, target


def any_number(rng: Random) -> Pair:
    """Mostly a whole number, and now and then one that the two languages punctuate differently."""
    number = rng.randrange(2, 10 ** rng.choice([1, 2, 2, 2, 3, 3, 4, 4, 5, 6]))
    cents, large = (
        f"{number % 1000}.{rng.randrange(100)}",
        f"{1000 + number * rng.choice([1, 100]):,}",
    )
    [english] = rng.choices([str(number), cents, large], weights=[8, 1, 1])
    return english.translate(str.maketrans(".,", ",.")), english


def split_of(german: str) -> str:
    """Hold out a few numbers and times from the drills, for validation and testing."""
    if german in BASIC:
        return "train"
    return {0: "valid", 1: "test"}.get(zlib.crc32(german.encode()) % 20, "train")


def spell_out(number: int, form: str = "cardinal") -> Pair:
    german, english = (num2words(number, lang=language, to=form) for language in ("de", "en"))
    return german, english.replace(",", "")


# These number words follow no rule, so the model has to see them in training.
BASIC = {spell_out(number)[0] for number in [*range(21), *range(30, 101, 10)]}


def number_word(rng: Random) -> Pair:
    hundreds, small = 100 * rng.randrange(1, 10), rng.randrange(2, 100)
    kinds = [
        small,
        hundreds + small,
        hundreds,
        1000 * small,
        1000 * rng.randrange(1, 10) + hundreds + small,
    ]
    german, english = spell_out(rng.choices(kinds, weights=[55, 25, 3, 7, 10])[0])
    return regex.sub("^ein(?=hundert|tausend)", rng.choice(["ein", ""]), german), english


def clock_time(rng: Random) -> Pair:
    """German counts the half hour toward the next hour, and English from the last."""
    hour, minutes = rng.randint(1, 12), rng.choice([5, 10, 20, 5, 10, 20, 25, rng.randint(2, 19)])
    (de, en), (_, en_last), (de_few, en_few) = (
        spell_out(hour),
        spell_out((hour - 2) % 12 + 1),
        spell_out(minutes),
    )
    de_unit, en_unit = (" Minuten", " minutes") if minutes % 5 or rng.random() < 0.2 else ("", "")
    (de_many, en_many), on_the_hour = (
        spell_out(rng.randint(10, 59)),
        f"{'ein' if hour == 1 else de} Uhr",
    )
    quarter = rng.choice(["Viertel", "Viertel", "viertel"])
    forms = {
        (f"halb {de}", f"half past {en_last}"): 8,
        (f"{quarter} nach {de}", f"a quarter past {en}"): 3,
        (f"{quarter} vor {de}", f"a quarter to {en}"): 3,
        (f"{de_few}{de_unit} nach {de}", f"{en_few}{en_unit} past {en}"): 4,
        (f"{de_few}{de_unit} vor {de}", f"{en_few}{en_unit} to {en}"): 4,
        (f"fünf vor halb {de}", f"twenty-five past {en_last}"): 1,
        (f"fünf nach halb {de}", f"twenty-five to {en}"): 1,
        (f"dreiviertel {de}", f"a quarter to {en}"): 1,
        (f"{on_the_hour} {de_many}", f"{en} {en_many}"): 3,
        (on_the_hour, f"{en} o'clock"): 1,
    }
    return rng.choices(list(forms), weights=list(forms.values()))[0]


MONTHS = dict(zip(
    ["Januar", "Februar", "März", "April", "Mai", "Juni", "Juli", "August", "September", "Oktober", "November", "Dezember"],
    ["January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December"],
    strict=True,
))  # fmt: skip
DAYS = dict(zip(
    ["Montag", "Dienstag", "Mittwoch", "Donnerstag", "Freitag", "Samstag", "Sonntag"],
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    strict=True,
))  # fmt: skip


def date(rng: Random) -> Pair:
    """With "am", since the ordinal's ending depends on it. X1 and X2 are placeholders."""
    day, (de, en), year = (
        rng.randint(1, 31),
        rng.choice(list(MONTHS.items())),
        rng.randint(1800, 2060),
    )
    (de_nth, en_nth), (de_day, en_day) = spell_out(day, "ordinal"), rng.choice(list(DAYS.items()))
    short = num2words(day, to="ordinal_num")
    german, english = rng.choice([
        (f"{de_nth}n {de}", f"the {en_nth} of {en}"), (f"{de_nth}n {de}", f"the {en_nth} of {en}"),
        (f"{day}. {de}", f"{en} {short}"), (f"{day}. {de} {year}", f"{en} {day}, {year}"),
        (f"{de_day}, dem {day}. {de}", f"{en_day}, {en} {short}"), ("X1", "X1"), ("X1 um X2 Uhr", "X1 at X2"),
    ])  # fmt: skip
    return f"am {german}", f"on {english}"


def sample_in_split(make: Callable[[Random], Pair], rng: Random, split: str = "train") -> Pair:
    while split_of((pair := make(rng))[0]) != split:
        pass
    return pair


PEOPLE = ["Anna", "Lena", "Julia", "Sophie", "Laura", "Emma", "Lisa", "Sarah", "Eva", "Maria", "Paul", "Max", "Peter", "Jan", "Lukas", "Felix", "Thomas", "Michael", "Klaus", "Hans"]  # fmt: skip
INTRODUCTIONS = {
    "Ich heiße {0}.": "My name is {0}.", "Hallo, ich heiße {0}.": "Hello, my name is {0}.",
    "Ich heiße {0} und komme aus {1}.": "My name is {0} and I come from {1}.",
    "Ich heiße {0} und wohne in {1}.": "My name is {0} and I live in {1}.",
    "Ich heiße {0} und bin {2} Jahre alt.": "My name is {0} and I am {2} years old.",
    "Guten Tag, mein Name ist {0}.": "Hello, my name is {0}.", "Hallo, ich bin {0}.": "Hello, I'm {0}.",
    "Er heißt {0}.": "His name is {0}.", "Sie heißt {0}.": "Her name is {0}.",
    "Heißt du {0}?": "Is your name {0}?", "Heißen Sie {0}?": "Is your name {0}?",
    "Wir heißen {0} und {1}.": "Our names are {0} and {1}.", "Ich heiße nicht {0}.": "My name isn't {0}.",
    "Meine Schwester heißt {0}.": "My sister's name is {0}.", "Mein Freund heißt {0}.": "My friend's name is {0}.",
    "Unser Hund heißt {0}.": "Our dog's name is {0}.", "Darf ich vorstellen: {0}.": "May I introduce {0}.",
    "Hallo {0}!": "Hello {0}!", "Hallo {0}, wie geht es dir?": "Hello {0}, how are you?",
    "Liebe {0},": "Dear {0},", "Lieber {0},": "Dear {0},", "Sehr geehrter Herr {0},": "Dear Mr. {0},",
    "Sehr geehrte Frau {0},": "Dear Ms. {0},", "Viele Grüße, {0}": "Best regards, {0}",
}  # fmt: skip


def build_lexicon(pairs: Sequence[Pair]) -> dict[str, str]:
    """Map each German word to the English word that it nearly always occurs with, if there is one."""
    alone, together = [Counter(), Counter()], Counter()
    for pair in pairs:
        words = [set(WORD.findall(side)) for side in pair]
        alone[0].update(words[0]), alone[1].update(words[1]), together.update(product(*words))
    scores = {
        (a, b): 2 * n / (alone[0][a] + alone[1][b]) for (a, b), n in together.items() if n > 3
    }
    return {
        a: b for a, b in sorted(scores, key=lambda key: (scores[key], key)) if scores[a, b] > 0.45
    }


def find_phrases(pairs: Sequence[Pair], phrases: Sequence[Pair]) -> list[tuple[Pair, Pair]]:
    """Each pair that has one of these phrases once on both sides, with that phrase."""
    return [
        (pair, phrase)
        for pair in pairs
        for phrase in phrases
        if phrase[0] in pair[0] and any(replace_phrase(pair, phrase, ("", "")))
    ]


def make_drills(pairs: Sequence[Pair], rng: Random) -> Iterator[Pair]:
    words = sorted({word for source, _ in pairs for word in WORD.findall(source.lower())})
    hours = [spell_out(hour) for hour in range(2, 13)]
    spoken_times = [(f"{de} Uhr", f"{en}{end}") for de, en in hours for end in (" o'clock", "")]
    spoken_times += [("halb drei", "2:30"), ("2.30 Uhr", "2:30")]
    timed = {
        pair: (f"{de} {old[0]}", f"{en} {old[1]}")
        for de, en in (
            ("um", "at"),
            ("bis", "until"),
            ("bis", "by"),
            ("ist", "It's"),
            ("ist", "is"),
        )
        for pair, old in reversed(
            find_phrases([p for p in pairs if "Uhr" in p[0] or "halb" in p[0]], spoken_times)
        )
        if f"{de} {old[0]}" in pair[0] and f"{en} {old[1]}" in pair[1]
        if not regex.search(r"[ap]\.m\.|thirty|fifteen", pair[1])
    }
    times = [(pair, (de.split(" ", 1)[1], en.split(" ", 1)[1])) for pair, (de, en) in timed.items()]
    times += [(("Es ist Mittag.", "It's noon."), ("Mittag", "noon"))] * (len(times) // 10)
    counted = [
        x
        for x in find_phrases(pairs, list(NUMBERS.items()))
        if not regex.search(r"Uhr|halb |iertel|\b[Uu]m \w+(?: [a-zäöü]|\W*$)", x[0][0])
    ]
    days = find_phrases(
        [p for p in pairs if not regex.search("morning|noon|evening|night", p[1])],
        [(f"am {de}", f"on {en}") for de, en in DAYS.items()],
    )
    for count, where, make in [
        (3000, counted, any_number),
        (12000, counted, lambda rng: sample_in_split(number_word, rng)),
        (700, counted, lambda _: ("X1", "X1")),
        (5000, times, lambda rng: sample_in_split(clock_time, rng)),
        (400, times, lambda rng: (rng.choice(["X1 Uhr", "X1"]), "X1")),
        (3000, days, date),
    ]:
        for pair, old in rng.choices(where, k=count):
            yield from (
                tuple(s[0].upper() + s[1:] for s in new)
                for new in replace_phrase(pair, old, make(rng))
            )

    def name() -> str:
        return rng.choice([rng.choice(PEOPLE), invent_name(words, rng), "Tom", "X1"])

    for forms in rng.choices(list(INTRODUCTIONS.items()), k=2000):
        values = name(), invent_name(words, rng), rng.randint(5, 90)
        yield forms[0].format(*values), forms[1].format(*values)
    for pair in pairs:
        for first, titles in TITLES.items():
            if first in pair[1] and rng.random() < (0.02 if first == "Tom" else 0.2):
                surname, (de, en) = invent_name(words, rng), rng.choice(titles)
                yield from replace_phrase(
                    pair, (first, first), (f"{de} {surname}", f"{en} {surname}")
                )
    english = build_lexicon(pairs)
    for pair in rng.sample(pairs, min(len(pairs), 4000)):
        if known := [word for word in WORD.findall(pair[0])[1:] if word in english]:
            old = (word := rng.choice(known)), english[word]
            if regex.search(rf" {old[1]}(?![\w'])", pair[1]):
                yield from replace_phrase(pair, old, (f"X1 {old[0]} X2", f"X1 {old[1]} X2"))
