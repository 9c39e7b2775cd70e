"""A reader's attention function in a trained model."""

import pytest
import torch
import torch.nn.functional as F
from helpers import forward, padded_batch, small_model

from annotated_transformer import (
    InputError,
    Variant,
    attention,
    beam_search,
    greedy_decode,
    use_attention,
)
from annotated_transformer.translation.attention_maps import attention_maps

TEXTS = [
    "Die Frau sieht den Hund an.",
    "Das Kind sucht den Fuchs, weil der Koch die Ziege einlädt.",
]


def torchs(query, key, value, mask):
    return F.scaled_dot_product_attention(query, key, value, mask), torch.zeros(())


def averaging(query, key, value, mask):
    return attention(0 * query, key, value, mask)


def test_a_right_attention_changes_nothing(toy):
    model, batch, usual = small_model(), padded_batch(), toy.translate(TEXTS)
    expected = forward(model, batch)
    with use_attention(model, torchs), use_attention(toy.model, torchs):
        torch.testing.assert_close(forward(model, batch), expected)
        assert toy.translate(TEXTS) == usual


def test_a_change_reaches_the_translation_and_the_maps_and_is_undone(toy, tmp_path):
    usual, quiet = toy.translate(TEXTS), {"on_warning": lambda *_: None}
    with use_attention(toy.model, averaging):
        with use_attention(toy.model, attention):
            assert toy.translate(TEXTS) == usual
        assert toy.translate(TEXTS, **quiet) != usual
        weights = attention_maps(toy, TEXTS[0]).weights["encoder"]
        torch.testing.assert_close(weights, torch.full_like(weights, 1 / weights.size(-1)))
        with pytest.raises(InputError):
            toy.save(tmp_path / "changed")
    assert toy.translate(TEXTS) == usual
    toy.save(tmp_path / "usual")


def test_a_function_that_counts_positions_is_decoded_without_the_cache(toy):
    def first_key_for_first_query(query, key, value, mask):
        output, weights = attention(query, key, value, mask)
        return torch.cat([value[:, :, :1], output[:, :, 1:]], dim=2), weights

    src = torch.tensor([[*toy.encode(TEXTS[:1])[0], 2]])
    arguments = toy.model, src, (src != 0)[:, None], 12, 1, 2
    beam_search(*arguments)  # the unchanged model is found to work with a cache
    with use_attention(toy.model, first_key_for_first_query):
        [found] = beam_search(*arguments, beam=1)
        assert found.tokens == greedy_decode(*arguments)[0, 1:].tolist()


@pytest.mark.parametrize(
    ("function", "cause"),
    [(lambda q, k, v, m: q, "two tensors"), (lambda q, k, v, m: (q[:, 0], q), "has the shape")],
)
def test_a_wrong_result_is_named_and_the_model_is_restored(toy, function, cause):
    with pytest.raises(InputError, match=cause), use_attention(toy.model, function):
        toy.translate(TEXTS)
    assert toy.translate(TEXTS[:1]) == ["The woman looks at the dog."]


def test_other_models_are_refused(toy):
    for model in toy, torch.nn.Linear(2, 2), Variant(positions="rotary").apply(small_model()):
        with pytest.raises(InputError), use_attention(model, attention):
            pass
