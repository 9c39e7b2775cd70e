"""The n best translations, their tokens' probabilities, and the score of a given one."""

import itertools
import math

import pytest
import torch
from helpers import small_model

from annotated_transformer import InputError, Translator, subsequent_mask
from annotated_transformer.data.tokenizers import END, START, CharTokenizer
from annotated_transformer.translation.settings import TextSettings

pytestmark = pytest.mark.filterwarnings("ignore:Text")
TWO = "Den Hund ruft die Katze an.", "Der Koch sieht das Kind im Garten."


@torch.no_grad()
def stepwise(model, source, target):
    """Each token's probability, from a fresh pass over the tokens before it."""
    src, found = torch.tensor([[*source, END]]), []
    for place, token in enumerate(target):
        hidden = model(
            src, torch.tensor([[START, *target[:place]]]), None, subsequent_mask(place + 1)
        )
        found.append(model.generator(hidden[0, -1])[token].exp().item())
    return found


@pytest.mark.parametrize("alpha", [0.0, 1.5])
def test_a_wide_beam_gives_the_n_best_of_exhaustive_search(alpha):
    tokenizer = CharTokenizer.learn({"de": ["ab"]}, 9)
    model = small_model(len(tokenizer)).eval()
    translator = Translator(
        model, tokenizer, TextSettings(max_target_length=2, length_penalty=alpha)
    )
    rows = [[*row, END] for n in range(3) for row in itertools.product([3, 4, 5], repeat=n)]
    rows += map(list, itertools.product([3, 4, 5], repeat=3))  # cut off at the limit
    for text, found in zip(
        ["ab", "bbba"], translator.translate(["ab", "bbba"], 64, n_best=6), strict=True
    ):
        chances = [stepwise(model, translator.encode([text])[0], row) for row in rows]
        scores = [math.log(math.prod(p)) / ((5 + len(p)) / 6) ** alpha for p in chances]
        best = {}
        for i in sorted(range(len(rows)), key=lambda i: -scores[i]):
            best.setdefault(tokenizer.decode(rows[i]), i)
        assert [t.text for t in found] == list(best)[:6]
        for translation in found:
            assert translation.score == pytest.approx(scores[best[translation.text]], abs=1e-4)
            assert translation.probabilities == pytest.approx(
                chances[best[translation.text]], abs=1e-5
            )


def test_the_first_of_the_n_best_is_the_translation(toy):
    texts = [*TWO, "", "Katze Katze Hund"]
    found = toy.translate(texts, n_best=3)
    assert [own[0].text for own in found] == toy.translate(texts) and list(map(len, found)) == [
        3,
        3,
        1,
        3,
    ]
    assert len(toy.translate(TWO, beam=1, n_best=4)[0]) == 4


def test_a_paragraphs_n_best_are_the_best_combinations_of_its_sentences(toy):
    first, second = toy.translate(TWO, n_best=5)
    every = sorted(
        ((a.score + b.score, f"{a.text} {b.text}") for a in first for b in second), reverse=True
    )
    [found] = toy.translate([" ".join(TWO)], n_best=5, split_sentences=True)
    assert [t.text for t in found] == [text for _, text in every[:5]]
    assert [t.score for t in found] == pytest.approx([score for score, _ in every[:5]], abs=1e-4)


def test_scoring_the_models_own_translation_agrees_with_the_search(toy):
    toy.text = TextSettings(plain_typography=True, split_sentences=True, protect=True)
    texts = [*TWO, " ".join(TWO) + " 😊", TWO[0][:-1] + " 😊", ""]
    best = [own[0] for own in toy.translate(texts, n_best=1)]
    toy.model.train()
    for found, scored in zip(best, toy.score(texts, [t.text for t in best]), strict=True):
        assert (scored.text, scored.tokens) == (found.text, found.tokens)
        assert [scored.score, *scored.probabilities] == pytest.approx(
            [found.score, *found.probabilities], abs=1e-4
        )
    assert toy.model.training


def test_a_score_that_is_not_comparable_is_pointed_out(toy, capsys):
    toy.score([" ".join(TWO)], ["The cat phones the dog."], split_sentences=True)
    assert "2 sentences and its translation 1" in capsys.readouterr().err


def test_a_given_translation_is_scored_token_by_token(toy):
    wrong = "The dog phones the cat."
    [scored] = toy.score(TWO[:1], [wrong], length_penalty=0)
    expected = stepwise(
        toy.model, toy.encode(TWO)[0], [*toy.tokenizer.encode([wrong], "en")[0], END]
    )
    assert scored.probabilities == pytest.approx(expected, rel=1e-3)
    assert scored.score == pytest.approx(math.log(math.prod(expected)), rel=1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: t.translate(TWO, n_best=0), "n_best"),
        (lambda t: t.translate(TWO, n_best=2.5), "n_best"),
        (lambda t: t.translate(TWO, n_best=10**6), "n_best"),
        (lambda t: t.translate(TWO, 0, n_best=2), "beam"),
        (lambda t: t.score(TWO, ["a"]), "2 texts and 1 translations"),
        (lambda t: t.score("ab", "cd"), "list of strings"),
        (lambda t: t.score(["Hund"], ["dog " * 999]), "translation of text 1 has 999 tokens"),
    ],
)
def test_a_mistake_names_its_cause(toy, call, cause):
    with pytest.raises(InputError, match=cause):
        call(toy)
