"""The model in the package, its card, and the script that prepares its corpora."""

import importlib.util
import json
import re
from random import Random

import pytest
from helpers import ROOT

from annotated_transformer import ModelFolder, Translator, evaluate, load_corpus

MEASURED = ROOT / "annotated_transformer" / "stored" / "results" / "bundled.json"


@pytest.fixture(scope="module")
def bundled():
    return Translator.load()


@pytest.fixture(scope="module")
def recipe():
    spec = importlib.util.spec_from_file_location("recipe", ROOT / "tools" / "bundled_data.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_it_is_small_and_made_of_the_books_parts(bundled):
    assert sum(path.stat().st_size for path in ModelFolder().path.iterdir()) <= 10_000_000
    assert ModelFolder().config()["build"] is None and not hasattr(bundled.model, "variant")


@pytest.mark.parametrize(
    ("german", "english"),
    [
        ("Wo ist der Bahnhof?", r"Where('s| is) the (train )?station\?"),
        ("wo ist der bahnhof", r"Where('s| is) the (train )?station\?"),
        ("Wo ist der Bahn\u00adhof?", r"Where('s| is) the (train )?station\?"),
        ("Frau Okonkwo wohnt in Bielefeld.", r"Mr?s\. Okonkwo lives in Bielefeld\."),
        (
            "„Ich komme morgen“, sagte er.",
            r"\"I('ll| will|'m)? (come|be coming|coming) tomorrow,\" he said\.",
        ),
        ("Die Frau sieht den Hund an.", r"The woman (looks|is looking) at the dog\."),
        ("Ich heiße Anna.", r"(My name is|I'm) Anna\."),
        ("Es ist halb acht.", r"It('s| is) half past seven\."),
        ("Sie ist dreiundzwanzig Jahre alt.", r"She('s| is) twenty-three years old\."),
        ("Wir treffen uns am dritten Oktober.", r"We.* on the third of October\."),
        ("Danke dir 😊", r"Thank(s| you) 😊"),
        ("Das Buch hat 4817 Seiten.", r"The book has 4817 pages\."),
        (
            "Schreib an anna@example.org. Ich warte.",
            r"Write (to )?anna@example\.org\. I.* wait(ing)?\.",
        ),
    ],
)
def test_it_gets_everyday_german_right(bundled, german, english):
    [found] = bundled.translate([german])
    assert re.fullmatch(english, found), found


def test_the_card_gives_the_measured_figures():
    card = (ModelFolder().path / "README.md").read_text("utf-8")
    today = json.loads(MEASURED.read_text("utf-8"))
    for kind in ("bleu", "typing", "intact", "meaning"):
        for name, figure in today[kind].items():
            assert f"| {figure} |" in card, name
    assert all(signature in card for signature in today["signatures"].values())


def test_the_card_quotes_what_the_model_writes(bundled):
    table = (ModelFolder().path / "README.md").read_text("utf-8").rpartition("|---|\n")[2]
    german, _, english = zip(
        *(row.strip("| ").split(" | ") for row in table.splitlines()), strict=True
    )
    assert bundled.translate(german) == list(english)


@pytest.mark.slow
def test_it_reaches_the_score_on_its_card(bundled, real_data):
    stored = json.loads(MEASURED.read_text("utf-8"))["bleu"]["Tatoeba"]
    assert evaluate(bundled, load_corpus(real_data / "tatoeba").test).bleu == pytest.approx(
        stored, abs=0.3
    )


def test_the_recipe_restores_capitals(recipe):
    german = recipe.Truecaser(["Das ist die Tür.", "Wir sehen eine Zeitung."], guess_by_ending=True)
    english = recipe.Truecaser(["Now I see the door."], guess_by_ending=False)
    pair = "sehen sie die haustür? okonkwo ist da.", "do you see the door? i see okonkwo."
    assert recipe.restore_case(pair, german, english) == (
        "Sehen Sie die Haustür? Okonkwo ist da.",
        "Do you see the door? I see Okonkwo.",
    )


def test_the_recipe_teaches_only_numbers_that_are_copied(recipe):
    assert not recipe.keeps_its_numbers(("Es sind 5 Meilen.", "It is eight kilometres."))
    assert recipe.keeps_its_numbers(("Es sind 1.500,5.", "It is 1,500.5."))


@pytest.mark.slow
def test_the_drills_tell_the_time_and_keep_their_test_phrases_back(recipe):
    import bundled_drills as drills

    rng = Random(0)
    times = dict(drills.clock_time(rng) for _ in range(20_000))
    assert [times[de] for de in ("halb acht", "halb eins", "Viertel vor neun", "fünf vor halb drei")] == [
        "half past seven", "half past twelve", "a quarter to nine", "twenty-five past two",
    ]  # fmt: skip
    pairs = [
        ("Wir sind drei.", "We are three."),
        ("Er kommt um acht Uhr.", "He comes at eight."),
        ("Er kommt am Montag.", "He comes on Monday."),
    ]
    made = dict(drills.make_drills(pairs * 9, rng))
    assert made["Er kommt am siebzehnten Juni."] == "He comes on the seventeenth of June."
    assert made["Wir sind dreiundzwanzig."] == "We are twenty-three."
    assert all(map(recipe.keeps_its_numbers, made.items()))
    for form, make in ("Wir sind {}.", drills.number_word), ("Er kommt um {}.", drills.clock_time):
        assert (
            not {form.format(drills.sample_in_split(make, rng, "test")[0]) for _ in range(99)}
            & made.keys()
        )
