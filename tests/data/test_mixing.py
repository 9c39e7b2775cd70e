"""Several corpora with weights, and pairs that vary from epoch to epoch."""

import pickle
import re
from collections import Counter
from random import Random

import pytest
from helpers import SMALL, assert_identical, last_state

from annotated_transformer import Corpus, InputError, make_job, mix, train
from annotated_transformer.data.variation import (
    add_typing_noise,
    find_names,
    swap_names,
    swap_numbers,
)


def numbered(word, count):
    pairs = [(f"{word} Tom hat {i}.", f"{word.lower()} Tom has {i}.") for i in range(2, count + 4)]
    return Corpus(pairs[2:], pairs[:1], pairs[1:2])


def shown(job, epoch):
    decode = job.description.tokenizer.decode
    rows = (zip(b.src.tolist(), b.trg_y.tolist(), strict=True) for b in job.train.epoch(epoch))
    return [(decode(source), decode(target)) for batch in rows for source, target in batch]


def test_a_weight_is_how_often_an_epoch_shows_each_pair():
    corpora = [numbered("Eins", 20), numbered("Zwei", 10), numbered("Drei", 400)]
    job = make_job(corpora, weights=[1, 3, 0.25], steps=1, **SMALL)
    first, second = (Counter(shown(job, epoch)) for epoch in (0, 1))
    assert {first[p] for p in corpora[0].train} == {1} and {first[p] for p in corpora[1].train} == {
        3
    }
    samples = [{p for p in corpora[2].train if seen[p]} for seen in (first, second)]
    assert all(70 < len(sample) < 130 for sample in samples) and len(samples[0] & samples[1]) < 50


def test_no_test_sentence_of_any_corpus_is_trained_on():
    leaks = [
        ("DANKE!", "Cheers."),
        ("Vielen Dank.", "Thank you!"),
        ("Ja", "Yes"),
        ("Na, gut .", "Fine"),
    ]
    clean = [("Ja.", "Indeed."), ("Thank you.", "Danke.")]
    a = Corpus([*leaks, *clean], [("Nein.", "No.")], [("na gut", "all right")])
    b = Corpus([("Wo?", "Where?")], [("ja.", "yes.")], [("danke.", "thank you.")])
    both = mix([a, b])
    assert (
        both.train == [*clean, *b.train]
        and both.test == [*a.test, *b.test]
        and len(both.valid) == 2
    )


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1], "2 corpora and 1 weights"), (2, "1 weights"), ([1, 0], "not 0"), ([1, -1], "not -1"),
     ([1, float("nan")], "not nan"), ([1, 1e9], "to 100"), (["a", "b"], "not 'a'")],
)  # fmt: skip
def test_bad_weights_are_refused_before_a_folder_is_made(tmp_path, weights, cause):
    with pytest.raises(InputError, match=cause):
        train([numbered("A", 3), numbered("B", 3)], tmp_path / "run", steps=1, weights=weights)
    assert not (tmp_path / "run").exists()


def test_only_corpora_of_one_direction_mix(corpus, tmp_path):
    with pytest.raises(InputError, match="de-en and en-de"):
        mix([corpus, Corpus(corpus.train, [], [], "en", "de")])
    with pytest.raises(InputError, match="Every training pair of corpus 1"):
        mix([Corpus([("gut", "yes")], [], [("fein", "yes")])])
    with pytest.raises(InputError, match="list of corpora"):
        train(corpus.train, tmp_path, weights=[1])
    with pytest.raises(InputError, match="one text"):
        train("synthetic", tmp_path, task="lm", weights=[1])


def test_a_mixed_and_varied_run_resumes_exactly_and_only_with_its_weights(tmp_path):
    corpora = [numbered("Eins", 12), numbered("Zwei", 12)]
    options = {**SMALL, "steps": 14, "swap": 0.5, "hurry": 0.5, "weights": [1, 0.5]}
    train(corpora, tmp_path / "whole", **options)
    train(corpora, tmp_path / "parts", callbacks=[lambda event: event.step == 7], **options)
    with pytest.raises(InputError, match="other data"):
        train(corpora, tmp_path / "parts", resume=True, weights=[1, 2])
    train(corpora, tmp_path / "parts", resume=True, weights=[1, 0.5])
    assert_identical(last_state(tmp_path / "whole"), last_state(tmp_path / "parts"))


def test_an_epoch_is_the_same_in_another_process_and_in_any_order():
    job = make_job(numbered("Eins", 40), steps=1, swap=1, hurry=0.5, **SMALL)
    sent, plan = pickle.loads(pickle.dumps(job.train)), job.train.plan(3)
    assert shown(job, 0) != shown(job, 1)
    assert job.train.batch(plan[0]).src.equal(sent.batch(sent.plan(3)[0]).src)


def test_swapping_changes_both_sides_alike_and_leaves_validation_alone():
    job = make_job(corpus := numbered("Eins", 200), steps=1, swap=1, **SMALL)
    for source, target in shown(job, 0):
        name, number = re.fullmatch(r"Eins (.+) hat (\d+)\.", source).groups()
        assert target == f"eins {name} has {number}." and name != "Tom"
    assert job.description.tokenizer.decode(job.valid.examples[0][0]) == corpus.valid[0][0]


def test_a_pair_that_a_new_name_would_make_too_long_or_unspeakable_stays():
    corpus = numbered("Eins", 30)
    job = make_job(corpus, steps=1, swap=1, tokenizer="char", max_source_length=16, **SMALL)
    assert len(pairs := shown(job, 0)) == 30 and max(len(source) for source, _ in pairs) <= 16


def test_names_are_the_words_that_translation_leaves_alone():
    pairs = [
        ("Tom spielt Tennis.", "Tom plays tennis."), ("Tennis ist schwer.", "Tennis is hard."),
        ("In Boston regnet es.", "In Boston it rains."), ("Er ist in Rom.", "He is in Rome."),
    ]  # fmt: skip
    assert find_names(pairs) == {"Tom", "Boston"}
    source, target = swap_names(("Toms Tomate", "Tom's tomato"), {"Tom"}, [], Random(0))
    assert source.removesuffix("s Tomate") == target.removesuffix("'s tomato") != "Tom"


@pytest.mark.parametrize("seed", range(20))
def test_only_numbers_that_were_copied_are_swapped(seed):
    pair = "Am 3. Mai um 14:30 kostet 1 Kilo 2,50.", "On May 3rd at 2:30 1 kilo costs 2.50."
    source, target = swap_numbers(pair, Random(seed))
    minutes, cents = re.fullmatch(
        r"Am 3\. Mai um 14:(\d\d) kostet 1 Kilo 2,(\d\d)\.", source
    ).groups()
    assert target == f"On May 3rd at 2:{minutes} 1 kilo costs 2.{cents}."


def test_numbers_are_found_in_text_without_spaces():
    source, target = swap_numbers(("我有4817个", "I have 4817"), Random(0))
    assert source[2:-1] == target[7:] != "4817"


def test_typing_noise_has_the_given_shares():
    rng = Random(0)
    forms = Counter(add_typing_noise("Wo ist Tom?", 0.4, rng) for _ in range(10_000))
    expected = {"Wo ist Tom?": 0.48, "wo ist tom?": 0.32, "Wo ist Tom": 0.12, "wo ist tom": 0.08}
    assert {form: count / 10_000 for form, count in forms.items()} == pytest.approx(
        expected, abs=0.015
    )
    assert add_typing_noise("?", 1, Random(3)) == "?"
