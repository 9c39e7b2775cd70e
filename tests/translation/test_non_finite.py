"""A model whose output is not finite must say so, and never yield a text or a probability."""

import pytest
import torch

from annotated_transformer import (
    END,
    START,
    InputError,
    attention,
    beam_search,
    greedy_decode,
    use_attention,
)
from annotated_transformer.translation.attention_maps import attention_maps

TEXT = "Die Frau sieht den Hund an."


def always_nan(query, key, value, mask):
    output, weights = attention(query, key, value, mask)
    return output * torch.nan, weights


def always_infinite(query, key, value, mask):
    output, weights = attention(query, key, value, mask)
    return output + torch.inf, weights


def inverted_mask(query, key, value, mask):
    scores = query @ key.mT
    if mask is not None:
        scores = scores.masked_fill(mask, -torch.inf)
    weights = scores.softmax(dim=-1)
    return weights @ value, weights


def search_directly(translator):
    src = torch.tensor([[*translator.encode([TEXT])[0], END]])
    return beam_search(translator.model, src, (src != 0).unsqueeze(1), 20, START, END)


def decode_greedily(translator, rows=1):
    src = torch.tensor([[*translator.encode([TEXT])[0], END]] * rows)
    return greedy_decode(translator.model, src, (src != 0).unsqueeze(1), 20, START, END)


USES = {
    "translate": lambda translator: translator.translate([TEXT]),
    "greedy": lambda translator: translator.translate([TEXT], beam=1),
    "n_best": lambda translator: translator.translate([TEXT], n_best=2),
    "search": lambda translator: translator.search(translator.encode([TEXT])),
    "score": lambda translator: translator.score([TEXT], ["The woman looks at the dog."]),
    "attention_maps": lambda translator: attention_maps(translator, TEXT),
    "beam_search": search_directly,
    "greedy_decode": decode_greedily,
}


@pytest.mark.parametrize("function", [always_nan, always_infinite, inverted_mask])
@pytest.mark.parametrize("use", USES)
def test_non_finite_attention_is_an_error(toy, function, use):
    with use_attention(toy.model, function), pytest.raises(InputError, match="not finite"):
        USES[use](toy)


@pytest.mark.parametrize(
    "use",
    [lambda translator: translator.translate([TEXT], beam=50), decode_greedily],
    ids=["beam", "greedy_decode"],
)
def test_nan_late_in_the_search_does_not_yield_a_shortened_text(toy, use):
    steps = []

    def spoil_from_the_fourth_step(module, inputs, log_probs):
        steps.append(len(steps))
        return log_probs * torch.nan if len(steps) >= 4 else log_probs

    hook = toy.model.generator.register_forward_hook(spoil_from_the_fourth_step)
    with hook, pytest.raises(InputError, match="not finite"):
        use(toy)


def test_an_impossible_token_is_not_an_error(toy):
    def forbid_last_token(module, inputs, log_probs):
        return log_probs.index_fill(-1, torch.tensor([log_probs.size(-1) - 1]), -torch.inf)

    with toy.model.generator.register_forward_hook(forbid_last_token):
        [[best]] = toy.translate([TEXT], n_best=1)
        assert decode_greedily(toy)[0, -1] == END
    assert best.text and all(0 < probability <= 1 for probability in best.probabilities)


def test_greedy_decode_ignores_nan_in_a_row_that_has_finished(toy):
    expected = decode_greedily(toy)[0].tolist()
    steps = []

    def end_the_first_row_and_then_spoil_it(module, inputs, log_probs):
        steps.append(len(steps))
        changed = log_probs.clone()
        if len(steps) == 1:
            changed[0, END] = 1.0  # higher than any log-probability
        else:
            changed[0] = torch.nan
        return changed

    with toy.model.generator.register_forward_hook(end_the_first_row_and_then_spoil_it):
        first, second = decode_greedily(toy, rows=2).tolist()
    assert first == [START] + [END] * (len(expected) - 1)
    assert second == expected
