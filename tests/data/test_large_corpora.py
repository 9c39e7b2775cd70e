"""The compact forms behave as the lists that they stand for."""

import pickle
import random
from collections import Counter

import pytest
from helpers import SMALL, assert_identical, last_state, write_pairs
from hypothesis import given
from hypothesis import strategies as st

from annotated_transformer import load_corpus, make_job, train
from annotated_transformer.data.packed import Examples, PackedPairs
from annotated_transformer.data.synthetic import synthetic_pairs
from annotated_transformer.data.tokenizers import BpeTokenizer
from annotated_transformer.runs.translation_job import _target_counts
from annotated_transformer.text.typography import plain, visible

TEXT = st.text(st.sampled_from("aß€😀 "), max_size=4)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1), st.slices(5))
def test_packed_pairs_are_a_list(pairs, part):
    packed = pickle.loads(pickle.dumps(PackedPairs(pairs)))
    assert packed == pairs and packed[part] == pairs[part] and packed[-1] == pairs[-1]
    assert pairs[:1] + packed + pairs[1:] == pairs[:1] + pairs + pairs[1:] != packed
    random.Random(0).shuffle(packed), random.Random(0).shuffle(pairs)
    assert list(packed) == pairs


@pytest.mark.parametrize("vocab", [2**16, 2**16 + 1])
def test_examples_keep_the_largest_id(vocab):
    examples = [([vocab - 1, 2], [1, 2]), ([2], [1, 5, vocab - 1, 2])]
    assert list(Examples(examples, vocab)) == examples == Examples(examples, vocab)[:]


@pytest.mark.parametrize("options", [{}, {"swap": 0.5, "hurry": 0.5}])
def test_a_packed_corpus_trains_as_a_listed_one(tmp_path, monkeypatch, options):
    write_pairs(tmp_path / "pairs", synthetic_pairs(90))
    train(load_corpus(tmp_path / "pairs"), tmp_path / "listed", steps=4, **SMALL, **options)
    monkeypatch.setattr("annotated_transformer.data.packed._MAX_LIST_LENGTH", 7)
    assert isinstance((corpus := load_corpus(tmp_path / "pairs")).train, PackedPairs)
    train(corpus, tmp_path / "packed", steps=4, **SMALL, **options)
    assert_identical(last_state(tmp_path / "listed"), last_state(tmp_path / "packed"))


def test_the_tokenizer_learns_from_a_sample(corpus, monkeypatch):
    seen, learn = [], BpeTokenizer.learn
    monkeypatch.setattr("annotated_transformer.runs.translation_job._TOKENIZER_SAMPLE", 10)
    monkeypatch.setattr(
        BpeTokenizer, "learn", lambda texts, size: seen.append(texts) or learn(texts, size)
    )
    assert len(make_job(corpus, steps=1, **SMALL).train.examples) == 60 and len(seen[0]["de"]) == 10


def test_the_counts_are_those_of_the_targets():
    rows = [([5, 2], [1, *[4 + n % 3] * (n % 4), 2]) for n in range(10_003)]
    expected = Counter(token for _, target in rows for token in target[1:])
    assert _target_counts(Examples(rows, 8), 8).tolist() == [expected[i] for i in range(8)]


@given(st.text(st.sampled_from("aÄɏ ,.?\"'`´\u00ad«"), max_size=12))
def test_the_quick_way_through_ordinary_text_changes_nothing(text):
    slow = f"{text}\u200b"  # an invisible character rules the quick way out
    assert (plain(text), visible(text)) == (plain(slow), visible(slow))
