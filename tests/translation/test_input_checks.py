"""What `translate` does with input that is not a list of sentences in the source language."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL

from annotated_transformer import Corpus, InputError, Translator, evaluate, load_corpus, train
from annotated_transformer.translation.scoring import score
from annotated_transformer.translation.translator import _in_target_language, look_like_sources

ENGLISH = "I couldn't find my keys this morning."
GERMAN = "Wo ist der Bahnhof?"


@pytest.fixture(scope="module")
def bundled():
    return Translator.load()


def translate(translator, texts, **options):
    """The translations, and the indices of the texts that were reported as unchanged."""
    told = []
    lines = translator.translate(texts, on_warning=lambda *said: told.append(said), **options)
    return lines, [index for index, message in told if "unchanged" in message]


def relabeled(translator, src, tgt):
    text = replace(translator.text, src=src, tgt=tgt)
    return Translator(translator.model, translator.tokenizer, text)


@pytest.mark.parametrize(
    "text",
    [
        ENGLISH,
        ENGLISH.upper(),
        ENGLISH.lower().rstrip("."),
        "  “It costs 1,500.25 dollars,”  she said – twice.",
        "Hi. We never got the parcel. Please don't send another one to Müller.",
    ],
)
def test_english_comes_back_as_typed(bundled, text):
    lines, told = translate(bundled, [GERMAN, text + "\n", "", GERMAN])
    assert told == [1] and lines[1:3] == [text, ""]
    assert lines[0] == lines[3] and "station" in lines[0]


@pytest.mark.parametrize(
    "text",
    [
        "Was will er?",
        "Das Meeting ist im Home Office.",
        "Der Film The Lord of the Rings war gut.",
        "Siehe https://example.com/how-to-get-started-with-the-things-that-you-should-know",
    ],
)
def test_german_with_english_in_it_is_translated(bundled, text):
    assert translate(bundled, [text]) == translate(bundled, [text], check_input=False)


@pytest.mark.parametrize(
    "form", ["{de} {en}", "{en} {de}", "{en} {en} {en} {de} {en}", "{de} ({en}) {de}"]
)
def test_in_a_mixed_line_only_the_german_is_translated(bundled, form):
    [translation] = bundled.translate([GERMAN])
    lines, told = translate(bundled, [form.format(de=GERMAN, en=ENGLISH)])
    assert lines == [form.format(de=translation, en=ENGLISH)] and told


def test_an_unchanged_text_has_one_alternative(bundled):
    (english, german), told = translate(bundled, [ENGLISH, GERMAN], n_best=3)
    assert told == [0] and [one.text for one in english] == [ENGLISH] and len(german) == 3


@pytest.mark.parametrize(
    ("src", "tgt", "source", "target"),
    [
        ("English", "deu", ENGLISH, "Ich konnte heute Morgen meine Schlüssel nicht finden."),
        ("es", "french", "No encuentro mis llaves.", "Je ne trouve pas mes clés ce matin."),
        ("ja", "zh_CN", "今朝、鍵が見つかりませんでした。", "我今天早上找不到我的钥匙了。"),
        ("uk", "ru", "Я не міг знайти свої ключі.", "Я не мог найти свои ключи сегодня утром."),
    ],
)
def test_other_languages(bundled, src, tgt, source, target):
    assert translate(relabeled(bundled, src, tgt), [source, target], beam=1)[1] == [1]


@pytest.mark.parametrize(
    "names", [("protein", "smiles"), ("protein", "en"), ("en", "english"), ("Cherokee", "en")]
)
def test_without_two_known_languages_every_line_is_translated(bundled, names):
    assert translate(relabeled(bundled, *names), [ENGLISH])[1] == []


def test_evaluate_scores_the_model_alone(bundled):
    pairs = [(ENGLISH, ENGLISH), ("00:01.000 --> 00:03.500", "Good morning to all of you.")]
    lines, _ = translate(bundled, [source for source, _ in pairs], check_input=False)
    assert lines[0] != ENGLISH
    assert evaluate(bundled, pairs) == score(lines, [target for _, target in pairs])


@pytest.mark.parametrize(("src", "tgt", "unchanged"), [("de", "en", [1]), ("en", "de", [])])
def test_a_model_with_misnamed_languages_gets_every_line(tmp_path, src, tgt, unchanged):
    pairs = [(f"Ich habe heute {n} Schlüssel gefunden.", f"I found {n} keys.") for n in range(40)]
    corpus = Corpus(train=pairs[5:], valid=pairs[:5], test=[], src=src, tgt=tgt)
    train(corpus, tmp_path, steps=1, **SMALL)
    assert translate(Translator.load(tmp_path), [GERMAN, ENGLISH], beam=1)[1] == unchanged


def test_misnamed_sources_are_noticed():
    assert look_like_sources([GERMAN] * 99 + [ENGLISH], "de", "en")
    assert not look_like_sources([GERMAN] * 90 + [ENGLISH] * 10, "de", "en")


@pytest.mark.parametrize(
    "cue",
    [
        "00:00:01,200 --> 00:00:03,900",
        "00:01.000 --> 00:03.500 align:start",
        "[00:01.000 --> 00:03.500] Guten Morgen",
        "0:00:01.200,0:00:03.900",
        "Dialogue: 0,0:00:01.20,0:00:03.90,Default,,0,0,0,,Guten Morgen",
        '<p begin="00:00:01.200" end="00:00:03.900">Guten Morgen</p>',
        "{25}{100}Guten Morgen",
    ],
)
def test_subtitles_are_refused(bundled, cue):
    for texts in ["1", cue, GERMAN], [f"1\n{cue}\n{GERMAN}"]:
        with pytest.raises(InputError, match="subtitles"):
            bundled.translate(texts)


def test_a_corpus_with_one_stray_timing_is_not_subtitles(bundled):
    texts = ["Danke. 00:05:56,000 --> 00:05:58,000", *["Danke."] * 60]
    assert len(translate(bundled, texts)[0]) == 61


def test_times_and_arrows_are_not_subtitles(bundled):
    texts = ["10:30 --> 11:00 Pause", "Es ist 10:30:15,5 Uhr.", "{0}{1} Dateien", "1:23.45,1:24.10"]
    assert len(translate(bundled, texts)[0]) == 4


@pytest.mark.parametrize("texts", [{"a": GERMAN}, pd.DataFrame({"a": [GERMAN]}), {GERMAN}])
def test_a_container_of_keys_is_refused(bundled, texts):
    for method in bundled.translate, bundled.encode, lambda given: bundled.score(["Ja"], given):
        with pytest.raises(InputError, match=f"not a {type(texts).__name__}"):
            method(texts)


def test_a_column_is_a_list_of_texts(bundled):
    series = pd.Series([GERMAN, "Danke."], index=["columns", "rows"])
    expected = bundled.translate([GERMAN, "Danke."])
    for texts in series, np.array(list(series)), dict(series).values(), iter(series):
        assert bundled.translate(texts) == expected


@pytest.mark.parametrize("name", ["tatoeba", "multi30k", "iwslt14-sample"])
def test_rates_on_real_test_sets(real_data, name):
    german, english = zip(*load_corpus(real_data / name).test, strict=True)
    english = [text for text in english if len(text.split()) >= 5]
    caught, mistaken = (
        np.mean([_in_target_language(text, "de", "en") for text in side])
        for side in (english, german)
    )
    print(f"{name}: {caught:.2%} of {len(english)} English, {mistaken:.2%} of {len(german)} German")
    assert caught >= 0.95 and mistaken < 0.01
