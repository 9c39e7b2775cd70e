import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from annotated_transformer import (
    Batch,
    InputError,
    Variant,
    make_language_model,
    make_model,
    record_attention,
    subsequent_mask,
)
from annotated_transformer.language.language_model import language_loss
from annotated_transformer.long.dilated import DilatedAttention
from annotated_transformer.long.groups import Groups, count_pairs, grouped_attention, numbered
from annotated_transformer.long.lsh import LSHAttention, lsh_groups, nearest_direction
from annotated_transformer.long.positions import AxialPositions, RotaryAttention, rotate
from annotated_transformer.model.masks import CausalMask
from annotated_transformer.translation.loss import translation_loss

FORMS = {
    "exact": lambda: RotaryAttention(2, 8, rotary=True),
    "dilated": lambda: DilatedAttention(2, 8, [(4, 1), (15, 4)], rotary=True),
    "lsh": lambda: LSHAttention(2, 8, 3, 4, rotary=True),
}


def vectors(*shape):
    return [torch.randn(*shape, dtype=torch.float64, requires_grad=True) for _ in range(3)]


def reference(q, k, v, counts):
    """torch's attention, with the logarithm of each count added to its score."""
    return F.scaled_dot_product_attention(q, k, v, counts.double().log())


def assert_same_with_gradients(ours, expected, inputs):
    direction = torch.randn_like(ours)
    torch.testing.assert_close(
        *([out, *torch.autograd.grad(out, inputs, direction)] for out in (ours, expected))
    )


def counts_by_listing(patterns, heads, length):
    counts = torch.zeros(heads, length, length)
    for (segment, rate), head in itertools.product(patterns, range(heads)):
        for start in range(0, length, segment):
            members = range(length)[start : start + segment][head % rate :: rate]
            for i, j in itertools.product(members, members):
                counts[head, i, j] += 1
    return counts


@given(
    length=st.integers(1, 30),
    heads=st.integers(1, 5),
    patterns=st.lists(
        st.tuples(st.integers(1, 40), st.integers(1, 7)).filter(lambda p: p[1] <= p[0]),
        min_size=1,
        max_size=3,
    ),
    causal=st.booleans(),
    recording=st.booleans(),
)
def test_dilated_is_dense_attention_under_a_weighted_mask(
    length, heads, patterns, causal, recording
):
    torch.manual_seed(length)
    inputs, real = vectors(2, heads, length, 3), torch.rand(2, 1, length) < 0.8
    counts = (
        counts_by_listing(patterns, heads, length)
        * real[:, None]
        * (subsequent_mask(length) if causal else 1)
    )
    module, asking = DilatedAttention(heads, 3 * heads, patterns), real[..., None]
    module.recording = recording
    ours = module.mix(*inputs, CausalMask(real) if causal else real)[0]
    assert_same_with_gradients(ours * asking, reference(*inputs, counts) * asking, inputs)


@given(length=st.integers(1, 40), hashes=st.integers(1, 4), size=st.integers(2, 9))
def test_lsh_is_dense_attention_over_the_union_of_its_windows(length, hashes, size):
    torch.manual_seed(length)
    inputs, real = vectors(2, 2, length, 4), torch.rand(2, 1, length) < 0.8
    ids = numbered(inputs[1], real)
    rounds = lsh_groups(inputs[1], ids, hashes, size, seed=0)
    union = torch.zeros(4 * length, length)
    for groups in rounds[:hashes]:
        for queries, keys in zip(groups.queries.tolist(), groups.keys.tolist(), strict=True):
            for i, j in itertools.product(filter(None, queries), filter(None, keys)):
                assert (i - 1) // length == (j - 1) // length  # the same row and head
                union[i - 1, (j - 1) % length] = i != j or bool(
                    real[(i - 1) // length // 2].sum() == 1
                )
    union = union.view(2, 2, length, length)
    assert torch.equal(union.any(dim=-1), real.expand(-1, 2, -1))
    assert not (union * ~real[:, None]).any()
    assert torch.equal(count_pairs(rounds, ids.shape), union.long())
    assert_same_with_gradients(
        grouped_attention(*inputs, rounds), reference(*inputs, union), inputs
    )


def test_groups_too_many_for_one_piece():
    inputs = vectors(3, 2, 400, 4)
    ids = numbered(inputs[0]).flatten(0, 1)
    ours = grouped_attention(*inputs, [Groups(ids, ids[:, :333]), Groups(ids, ids[:, 333:])])
    assert_same_with_gradients(ours, F.scaled_dot_product_attention(*inputs), inputs)


@pytest.mark.parametrize("hashes", [1, 3])
def test_lsh_with_one_bucket_is_full_shared_key_attention(hashes):
    module, x = LSHAttention(2, 8, hashes, 16), torch.randn(2, 13, 8)
    q, v = (module.split_heads(linear(x)) for linear in (module.query, module.value))
    heads = F.scaled_dot_product_attention(
        q, F.normalize(q, dim=-1), v, ~torch.eye(13, dtype=torch.bool)
    )
    torch.testing.assert_close(module(x, x, x), module.output(heads.transpose(1, 2).flatten(2)))


def test_the_hash_is_the_papers_and_brings_equal_keys_together():
    x, directions = torch.randn(50, 8), torch.randn(8, 5)
    assert torch.equal(
        nearest_direction(x, directions), torch.cat([x @ directions, -x @ directions], 1).argmax(1)
    )
    keys = torch.randn(1, 1, 300, 16).repeat(1, 1, 2, 1)
    met = count_pairs(lsh_groups(keys, numbered(keys), 2, 16, seed=0), (1, 1, 600))[0, 0]
    assert met.diagonal(300).float().mean() > 0.95 and met.float().mean() < 0.11


def test_lsh_draws_anew_in_training_and_never_in_evaluation():
    module, x = FORMS["lsh"](), torch.randn(1, 50, 8)
    assert not torch.allclose(module(x, x, x), module(x, x, x))
    state, first = torch.get_rng_state(), module.eval()(x, x, x)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(5)
    assert torch.equal(first, module(x, x, x))


@pytest.mark.parametrize("mask", [CausalMask(), subsequent_mask(5)])
def test_lsh_refuses_to_be_causal(mask):
    x = torch.randn(1, 5, 8)
    with pytest.raises(InputError, match="leak"):
        FORMS["lsh"]()(x, x, x, mask)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("length", [1, 2, 5, 17, 37])
def test_padding_changes_nothing_and_recording_shows_the_truth(form, length):
    module, x = FORMS[form]().eval(), torch.randn(3, 37, 8)
    real = (torch.arange(37) < torch.tensor([[length], [37], [0]]))[:, None]
    padded, alone = module(x, x, x, real), x[:1, :length]
    torch.testing.assert_close(padded[:1, :length], module(alone, alone, alone))
    padded.sum().backward()
    assert padded.isfinite().all() and all(p.grad.isfinite().all() for p in module.parameters())
    with record_attention(module):
        torch.testing.assert_close(module(x, x, x, real)[real[:, 0]], padded[real[:, 0]])
        assert module.attn.shape == (3, 2, 37, 37)


def test_dilated_hides_the_future_under_either_kind_of_mask():
    module, x = FORMS["dilated"](), torch.randn(1, 23, 8, requires_grad=True)
    out = module(x, x, x, CausalMask())
    torch.testing.assert_close(out, module(x, x, x, subsequent_mask(23)))
    for position in range(23):
        [gradient] = torch.autograd.grad(out[0, position].sum(), x, retain_graph=True)
        assert gradient[0, position].any() and not gradient[0, position + 1 :].any()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [False, True])
def test_sixteen_bits_stay_finite(form, dtype, autocast):
    module, x = FORMS[form](), 30 * torch.randn(3, 301, 8)
    module, x = (module, x) if autocast else (module.to(dtype), x.to(dtype))
    real = (torch.arange(301) < torch.tensor([[301], [1], [0]]))[:, None]
    with torch.autocast("cpu", dtype, enabled=autocast):
        out = module(x, x, x, real)
    out.float().mean().backward()
    assert out.dtype == dtype and out.isfinite().all()
    assert all(p.grad.isfinite().all() for p in module.parameters())


class LargestTensor(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            self.numbers = max(
                self.numbers, tensor.untyped_storage().nbytes() // tensor.element_size()
            )
        return result


@pytest.mark.parametrize(
    ("task", "form"),
    [
        *(("translate", form) for form in FORMS),
        ("lm", "exact"),
        ("lm", "dilated"),
        ("translate", None),
    ],
)
def test_nothing_of_length_by_length_is_built(task, form):
    length, sizes = 2000, {"N": 1, "d_model": 8, "d_ff": 8, "h": 2, "inner_dropout": 0.1}
    model = make_language_model(9, **sizes) if task == "lm" else make_model(9, 9, **sizes)
    rows = torch.randint(1, 9, (2, length))
    rows[1, 1500:] = 0
    if form:
        Variant(attention=form, positions="rotary").apply(model)
    with LargestTensor() as largest:
        (language_loss if task == "lm" else translation_loss)(
            model, Batch(rows, rows), 0.1
        ).backward()
    assert (largest.numbers < length**2 / 4) == bool(
        form
    )  # the plain model shows that this can fail


@pytest.mark.parametrize("d", [1, 4, 7])
def test_rotary_follows_the_formula_far_out(d):
    x, offset = torch.randn(3, d), 65_000
    expected = x.clone()
    for row, pair in itertools.product(range(3), range(d // 2)):
        angle = (offset + row) / 10_000 ** (pair / (d // 2))
        turn = torch.tensor(
            [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
        )
        expected[row, 2 * pair : 2 * pair + 2] = turn @ x[row, 2 * pair : 2 * pair + 2]
    torch.testing.assert_close(rotate(x, offset), expected)
    torch.testing.assert_close(rotate(x.bfloat16(), offset).float(), expected, atol=0.03, rtol=0.02)


def test_axial_positions_are_distinct_take_an_offset_and_name_their_end():
    module = AxialPositions(5, 0.0, (3, 4))
    table = module(torch.zeros(1, 12, 5))
    assert len(table[0].unique(dim=0)) == 12
    assert torch.equal(module(torch.zeros(1, 2, 5), offset=7), table[:, 7:9])
    with pytest.raises(InputError, match="end at 12"):
        module(torch.zeros(1, 2, 5), offset=11)
