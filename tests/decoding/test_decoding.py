from itertools import product

import pytest
import torch
from helpers import padded_batch, small_model
from torch.testing import assert_close

from annotated_transformer import (
    Variant,
    beam_search,
    greedy_decode,
    make_language_model,
    subsequent_mask,
)
from annotated_transformer.decoding.cache import KeyValueCache
from annotated_transformer.model.masks import CausalMask

START, END = 1, 2


def test_greedy_is_batched_stops_and_restores_the_mode(toy):
    rows = [
        [*ids, END]
        for ids in toy.encode(
            ["Der Koch sieht das Kind.", "Die alte Frau ruft den klugen Hund im Garten an."]
        )
    ]
    src = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    toy.model.train().encoder.eval()
    toy.model.tgt_embed[1].dropout.p = 0.9
    short, long = greedy_decode(toy.model, src, (src != 0)[:, None], 50, START, END).tolist()
    assert toy.model.training and not toy.model.encoder.training
    assert toy.tokenizer.decode(short) == "The cook sees the child."
    assert (
        short[0] == START
        and set(short[short.index(END) :]) == {END}
        and long.index(END) == len(long) - 1
    )
    assert greedy_decode(toy.model, src, (src != 0)[:, None], 4, START).shape == (2, 4)


@pytest.mark.parametrize("norm_first", [True, False])
@pytest.mark.parametrize("split", [[1, 1, 1, 1, 1], [3, 2]])
def test_cached_equals_uncached(norm_first, split):
    model, batch, tgt = (
        small_model(norm_first=norm_first),
        padded_batch(),
        torch.randint(1, 11, (3, 5)),
    )
    memory, cache = model.encode(batch.src, batch.src_mask), KeyValueCache()
    steps = [
        model.decode(memory, batch.src_mask, part, CausalMask(), cache=cache)
        for part in tgt.split(split, 1)
    ]
    assert_close(torch.cat(steps, 1), model.decode(memory, batch.src_mask, tgt, subsequent_mask(5)))


@torch.no_grad()
def exhaustive(model, src, limit, alpha):
    scored = []
    for n in range(1, limit + 1):
        rows = torch.tensor(
            [
                [START, *r]
                for r in product(range(4), repeat=n)
                if END not in r[:-1] and (r[-1] == END or n == limit)
            ]
        )
        log_p = model.generator(
            model(src.expand(len(rows), -1), rows[:, :-1], None, subsequent_mask(n))
        )
        scores = log_p.gather(2, rows[:, 1:, None]).sum((1, 2)) / ((5 + n) / 6) ** alpha
        scored += zip(scores.tolist(), rows[:, 1:].tolist(), strict=True)
    return max(scored)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 2.0, 5.0])
@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_is_exhaustive(seed, alpha):
    torch.manual_seed(seed)
    model, src, limits = (
        small_model(vocab=4),
        torch.tensor([[3, 1, 2], [1, 2, 0], [3, 0, 0]]),
        [4, 2, 3],
    )
    found = beam_search(
        model,
        src,
        (src != 0)[:, None],
        torch.tensor(limits) + 1,
        START,
        END,
        beam=256,
        length_penalty=alpha,
    )
    for row, limit, best in zip(src, limits, found, strict=True):
        score, tokens = exhaustive(model, row[row != 0], limit, alpha)
        assert (best.tokens, best.score) == (tokens, pytest.approx(score, abs=1e-4))


@pytest.mark.parametrize("vocab", [6, 1003])
def test_beam_one_is_greedy_and_batching_changes_nothing(vocab):
    model, src = small_model(vocab, dropout=0.5), torch.randint(1, vocab, (12, 5))
    src[::2, 3:] = 0
    mask = (src != 0)[:, None]
    for row, best in zip(
        greedy_decode(model, src, mask, 9, START, END).tolist(),
        beam_search(model, src, mask, 9, START, END, beam=1),
        strict=True,
    ):
        assert best.tokens == row[1 : row.index(END) + 1 if END in row else None]
    alone = [
        beam_search(model, src[[i]], mask[[i]], 9, START, END, beam=3)[0].tokens for i in range(12)
    ]
    assert [best.tokens for best in beam_search(model, src, mask, 9, START, END, beam=3)] == alone
    assert model.training


def test_beam_search_needs_no_mask_without_padding():
    model, src = small_model(6), torch.randint(1, 6, (4, 5))
    expected = beam_search(model, src, (src != 0)[:, None], 9, START, END, beam=3)
    assert beam_search(model, src, None, 9, START, END, beam=3) == expected


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize(
    "options",
    [{}, {"positions": "rotary"}, {"positions": "rotary", "attention": "dilated", "segment": 3}],
)
def test_a_cache_with_chosen_rows_gives_a_whole_pass(mode, options):
    model, cache = (
        Variant(**options).apply(make_language_model(11, 2, 16, 24, 2, 0.0)),
        KeyValueCache(),
    )
    tokens, rows = torch.randint(11, (3, 60)), torch.tensor([2, 2, 0])
    with mode():
        model(tokens[:, :5], cache=cache)
        cache.select(rows)
        steps = torch.cat([model(t, cache=cache) for t in tokens[rows, 5:].split(1, 1)], 1)
    whole = model(tokens[rows])[:, 5:]
    torch.testing.assert_close(steps, whole)
    if steps.requires_grad:
        weight = model.decoder.layers[0].self_attn.key.weight
        torch.testing.assert_close(
            *(torch.autograd.grad(x[..., 0].sum(), weight) for x in (steps, whole)),
            atol=1e-4,
            rtol=1e-4,
        )
