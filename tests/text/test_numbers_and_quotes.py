"""Quantities, minus signs, quotes and brackets, for models with and without placeholders."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotated_transformer import Translator
from annotated_transformer.text.protected import HOLE, convert_quantities, masked
from annotated_transformer.text.typography import PATTERNS, pattern, plain
from annotated_transformer.translation.lines import prepare_lines

pytestmark = pytest.mark.filterwarnings("ignore:Text")
THREE = ["Ich komme morgen.", "Bring das Geld mit.", "Sag niemandem etwas."]


@pytest.fixture(scope="module")
def bundled():
    return Translator.load()


@pytest.fixture(scope="module", params=[True, False], ids=["placeholders", "none"])
def either(bundled, request):
    text = replace(bundled.text, placeholders=request.param)
    return Translator(bundled.model, bundled.tokenizer, text)


@pytest.mark.parametrize(
    ("german", "expected"),
    [
        ("Es sind -3 °C.", "-3"),
        ("Es sind -5 Grad.", "-5"),
        ("Es sind 1,500 Liter.", "1.500"),
        ("Nehmen Sie 1,250 mg.", "1.250"),
        ("Das kostet 1.500 €.", "1,500"),
        ("Das kostet 1500 Euro.", "1500"),
        ("Es ist 2,5mal so groß.", "2.5"),
        ("12,99 €", "12.99"),
        ("Wir kommen um 10:30 Uhr.", "10:30"),
    ],
)
def test_a_number_arrives_as_english_spells_it(either, german, expected):
    told = []
    [english] = either.translate([german], on_warning=lambda _, message: told.append(message))
    if either.text.placeholders or not told:
        assert set(re.findall(r"-*\d+(?:[.,:]\d+)*", english)) == {expected}
    assert all(expected in message for message in told)


@pytest.mark.parametrize(
    ("src", "tgt", "typed", "expected"),
    [
        ("de", "en", "-1.250,50 € und 1.000.000.000", "-1,250.50 € und 1,000,000,000"),
        ("de", "en", "1,5-2,5 mg, 1,5x2,5 m, 1 200,50", "1.5-2.5 mg, 1.5x2.5 m, 1 200.50"),
        ("de", "en", "EUR1.500, 1.500,- €, (0,125)", "EUR1,500, 1,500.- €, (0.125)"),
        ("de", "en", "kostet die Version 1.500 Euro", "kostet die Version 1,500 Euro"),
        ("english", "german", "1,500.25 kg for Tom 1.5 m", "1.500,25 kg for Tom 1,5 m"),
        ("de", "fr", "1.500,25", "1\u202f500,25"),
        ("fr", "zh_CN", "1 500,25", "1 500.25"),
        ("de-CH", "de", "1.25", "1,25"),
    ],
)
def test_quantities_get_the_targets_separators(src, tgt, typed, expected):
    assert convert_quantities(typed, src, tgt) == expected


@pytest.mark.parametrize(
    ("src", "tgt", "typed"),
    [
        ("de", "en", "am 24.12. oder 1.5.2027 um 10.30 Uhr, 10,30 Uhr, in 1:23,45"),
        ("de", "en", "Version 1.500, v1.500, 2.100.3, § 1.100, Nr. 1.234, AB-1.500, 1,2,3"),
        ("de", "en", "192.168.100.200, www.a.de/1.500, `1,5`, <a b='1,5'>, {1,5}"),
        ("en", "de", "at 10.30 a.m. with Python 3.11, version 2.5"),
        ("de", "source", "1.500,5"),
        ("en", "ja", "1,500.5"),
    ],
)
def test_what_is_no_quantity_stays_as_typed(src, tgt, typed):
    assert convert_quantities(typed, src, tgt) == typed


def test_without_placeholders_the_model_reads_the_text_and_its_copies_are_checked():
    text = "Um 10:30 sind es -3 Grad und 1,500 Liter, sagt aa.de."
    sentence = masked(text, "de", "en", placeholders=False)
    assert sentence.text == text
    right = "At 10:30 it's -3 degrees and 1.500 liters, says aa.de."
    careless = right.replace("-3", "--3").replace("1.500", "1,500")
    assert (sentence.restore(careless), sentence.lost(careless)) == (right, [])
    for part, garbled in ("10:30", "30:10"), ("-3", "3"), ("1.500", "1.50"), ("aa.de", "aaa.de"):
        assert sentence.lost(right.replace(part, garbled)) == [part]
    assert sentence.restore(right.replace("aa.de", "he")).endswith(" aa.de")


@pytest.mark.parametrize("kept", ["10:30", "anna@example.org", "24.12.2031", "4817", "AB-12"])
def test_a_model_that_cannot_copy_is_not_given_placeholders_and_is_reported(toy, kept):
    settings = replace(toy.text, protect=True, placeholders=False)
    text, told = f"Der Hund sieht {kept} im Garten.", []
    assert prepare_lines([text], toy.tokenizer, settings, None)[0].sources == toy.encode([text])
    translator = Translator(toy.model, toy.tokenizer, settings)
    translator.translate([text], on_warning=lambda _, message: told.append(message))
    assert kept in told[-1]


@pytest.mark.parametrize(
    ("german", "english"),
    [
        ("„{} {} {}“", '"{} {} {}"'),
        ("({}) {} [{}]", "({}) {} [{}]"),
        ("»{} ({}) {}«", '"{} ({}) {}"'),
        ("‚{} {}‘ {}", "'{} {}' {}"),
        ("„{}“ „{}“ „{}“", '"{}" "{}" "{}"'),
        ("<b>„{} {} {}“</b>", '<b>"{} {} {}"</b>'),
        ("- „{} {} {}", '- "{} {} {}'),
        ("{} {} {}“", '{} {} {}"'),
    ],
)
def test_enclosed_sentences_are_translated_as_they_are_alone(either, german, english):
    assert either.translate([german.format(*THREE)]) == [english.format(*either.translate(THREE))]


def test_a_quotation_inside_a_sentence(either):
    first, second = either.translate(THREE[:2])
    texts = [f"Er sagte: „{THREE[0]} {THREE[1]}“", f"„{THREE[0]} {THREE[1]}“, sagte er."]
    after, before = either.translate(texts)
    assert re.fullmatch(rf'He said[:,] "{first} {second}"', after)
    assert re.fullmatch(rf'"{first} {second}",? he said\.', before)


def test_a_few_enclosed_words_stay_a_part_of_their_sentence(bundled):
    texts = ["Mein Bruder (ein Arzt) wohnt in Berlin.", "Er rief „Hilfe!“ und lief weg."]
    assert bundled.translate(texts) == [
        "My brother (a doctor) lives in Berlin.",
        'He called "Help!" and ran away.',
    ]


def test_enclosed_sentences_are_scored_as_they_were_generated(either):
    texts = [f"„{THREE[0]} {THREE[1]}“", f"Er sagte: „{THREE[0]}“", "Tom (ein Arzt) lacht."]
    best = [own[0] for own in either.translate(texts, n_best=1)]
    scored = either.score(texts, [one.text for one in best])
    assert [one.score for one in scored] == pytest.approx([one.score for one in best], abs=0.5)


def test_a_sentence_can_be_kept(bundled):
    text = "Er sagt „I owe you 1,500 dollars.“"
    [line] = prepare_lines([text], bundled.tokenizer, bundled.text, None, lambda one: "owe" in one)
    targets = bundled.search(line.sources)
    assert line.join(targets).endswith('"I owe you 1,500 dollars."')
    assert "left unchanged" in next(line.warnings(targets))


PIECES = [*"\"'„“()[].,!?: :", HOLE, "Es regnet", "der Hund", "12", "😊", "<b>", "a.de"]


@given(text=st.lists(st.sampled_from(PIECES)).map("".join))
def test_with_a_perfect_copier_no_word_is_lost_or_doubled(either, text):
    settings = replace(either.text, tgt="de")
    [line] = prepare_lines([text], either.tokenizer, settings, None)
    copy = line.join(line.sources)
    assert HOLE not in copy
    assert sorted(filter(str.isalnum, copy.lower())) == sorted(
        filter(str.isalnum, plain(text).lower())
    )


@pytest.mark.parametrize("name", PATTERNS["patterns"])
def test_the_table_keeps_to_the_dialect_that_both_engines_share(name):
    outside_classes = re.sub(
        r"\\p\{.*?\}|\\[\[\]+*}]|\[(?:\\.|[^]])*\]", "c", pattern(name).pattern
    )
    assert not re.search(r"\\[wWbBXUZg]|[+*}]\+|\(\?[a-zP>]", outside_classes)
