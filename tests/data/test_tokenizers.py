from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotated_transformer import InputError, load_corpus
from annotated_transformer.data.batching import TokenBatches, encode_pairs
from annotated_transformer.data.synthetic import synthetic_pairs
from annotated_transformer.data.text import normalize
from annotated_transformer.data.tokenizers import UNKNOWN, BpeTokenizer, tokenizer_class

TEXT = st.text(
    st.characters(exclude_categories=["Cs", "Cn"], exclude_characters="\0"), max_size=40
).map(normalize)
KINDS = pytest.mark.parametrize("kind", ["bpe", "spacy", "char"])


@cache
def bpe():
    return BpeTokenizer.learn({"de": [german for german, _ in synthetic_pairs(200)]}, 400)


@given(TEXT)
def test_bpe_round_trips_unseen_text(text):
    assert bpe().decode(bpe().encode([text], "de")[0]) == text


@KINDS
@given(texts=st.lists(TEXT.filter(bool), min_size=1, max_size=4))
def test_training_text_round_trips_through_a_saved_tokenizer(kind, texts):
    tokenizer = tokenizer_class(kind)(tokenizer_class(kind).learn({"de": texts}, 500).saved)
    assert [tokenizer.decode(ids) for ids in tokenizer.encode(texts, "de")] == texts


@KINDS
@pytest.mark.parametrize(
    "text",
    [
        "</s>",
        "a <s> b <pad> <unk></s>",
        "x▁y ▁",
        "<0x41>",
        'Er sagt: "Geht\'s (z.B. 3,5 %)?"',
        "A" * 9000,
    ],
)
def test_odd_text_stays_text(kind, text):
    tokenizer = tokenizer_class(kind).learn({"de": [text] * 3}, 500)
    [ids] = tokenizer.encode([text], "de")
    assert min(ids) > UNKNOWN and tokenizer.decode(ids) == text


@KINDS
def test_one_string_is_not_taken_for_a_list_of_texts(kind):
    with pytest.raises(InputError, match="list of texts"):
        tokenizer_class(kind).learn({"de": ["Hallo"]}, 500).encode("Hallo", "de")


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(2, 40)), max_size=80),
    st.integers(1, 150),
    st.integers(0, 9),
)
def test_batches_hold_each_example_once_within_budget(lengths, budget, seed):
    batches = TokenBatches([([5] * a, [6] * b) for a, b in lengths], budget, seed=seed)
    plan = batches.plan(seed)
    assert sorted(i for group in plan for i in group) == list(range(len(lengths)))
    for group in plan:
        batch = batches.batch(group)
        assert len(group) == 1 or max(batch.src.numel(), batch.trg.numel() + len(group)) <= budget
        assert batch.ntokens == sum(lengths[i][1] - 1 for i in group)


def test_padding_on_iwslt_is_under_a_tenth(real_data):
    pairs = load_corpus(real_data / "iwslt14-sample").train
    tokenizer = BpeTokenizer.learn(
        {"both": [text for pair in pairs[:10_000] for text in pair]}, 4000
    )
    sides = [
        side
        for batch in TokenBatches(encode_pairs(pairs, tokenizer), 2048).epoch()
        for side in (batch.src, batch.trg_y)
    ]
    assert sum((side == 0).sum() for side in sides) / sum(side.numel() for side in sides) < 0.1
