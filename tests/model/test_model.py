import copy
import math

import pytest
import torch
from helpers import forward, padded_batch, small_model
from torch import nn
from torch.testing import assert_close

from annotated_transformer import (
    Batch,
    Decoder,
    DecoderLayer,
    InputError,
    LayerNorm,
    MultiHeadedAttention,
    PositionalEncoding,
    PositionwiseFeedForward,
    attention,
    beam_search,
    greedy_decode,
    make_model,
    record_attention,
    subsequent_mask,
)
from annotated_transformer.model.dropout import Dropout
from annotated_transformer.model.masks import CausalMask


def in_torch_layout(model, take):
    """Our weights, or their gradients, under the names of nn.Transformer."""
    state = {}
    for side in "encoder", "decoder":
        stack = getattr(model, side)
        state |= {f"{side}.norm.{name}": take(p) for name, p in stack.norm.named_parameters()}
        for i, layer in enumerate(stack.layers):
            parts = {"linear1": layer.feed_forward.expand, "linear2": layer.feed_forward.contract}
            parts |= {
                f"norm{j + 1}": connection.norm for j, connection in enumerate(layer.sublayer)
            }
            attentions = {"self_attn": layer.self_attn}
            if side == "decoder":
                attentions["multihead_attn"] = layer.src_attn
            for kind in "weight", "bias":
                for name, attn in attentions.items():
                    parts[f"{name}.out_proj"] = attn.output
                    stacked = [take(getattr(m, kind)) for m in (attn.query, attn.key, attn.value)]
                    state[f"{side}.layers.{i}.{name}.in_proj_{kind}"] = torch.cat(stacked)
                state |= {
                    f"{side}.layers.{i}.{n}.{kind}": take(getattr(m, kind))
                    for n, m in parts.items()
                }
    return state


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("norm_first", [True, False])
def test_outputs_and_gradients_match_torch(norm_first):
    ours, batch = small_model(norm_first=norm_first).double(), padded_batch()
    for parameter in ours.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    theirs = nn.Transformer(
        16, 4, 2, 2, 24, 0.0, layer_norm_eps=1e-6, batch_first=True, norm_first=norm_first
    ).double()
    if not norm_first:
        theirs.encoder.norm = theirs.decoder.norm = None
    theirs.load_state_dict(in_torch_layout(ours, torch.detach))
    embeds = copy.deepcopy([ours.src_embed, ours.tgt_embed])
    expected = theirs(
        embeds[0](batch.src),
        embeds[1](batch.trg),
        tgt_mask=~subsequent_mask(4)[0],
        tgt_key_padding_mask=batch.trg == 0,
        src_key_padding_mask=batch.src == 0,
        memory_key_padding_mask=batch.src == 0,
    )
    actual, direction = forward(ours, batch), torch.randn_like(expected)
    assert_close(actual, expected)
    actual.backward(direction), expected.backward(direction)
    assert_close(
        in_torch_layout(ours, lambda p: p.grad), {n: p.grad for n, p in theirs.named_parameters()}
    )
    assert_close(ours.src_embed[0].table.weight.grad, embeds[0][0].table.weight.grad)


def test_layer_norm_divides_by_n():
    assert_close(
        LayerNorm(4)(torch.tensor([1.0, 0, 0, 0])),
        torch.tensor([1.732, -0.577, -0.577, -0.577]),
        atol=1e-3,
        rtol=0,
    )


def test_dropout_follows_the_argument():
    batch, still, noisy = padded_batch(), small_model(dropout=0), small_model(dropout=0.3)
    assert_close(forward(still.train(), batch), forward(still.eval(), batch))
    assert {m.p for m in noisy.modules() if isinstance(m, nn.Dropout)} == {0.3}
    assert not torch.allclose(forward(noisy.train(), batch), forward(noisy.eval(), batch))


@pytest.mark.parametrize("p", [1e-7, 1e-4, 0.1, 0.5, 0.99, 1.0])
def test_dropout_rate_and_replay(p):
    x, state = torch.ones(400_003), torch.get_rng_state()
    out = Dropout(p)(x)
    assert abs((out == 0).float().mean() - p) <= 5 * math.sqrt(p * (1 - p) / len(x)) + 1e-5
    assert p == 1 or out.max() == pytest.approx(1 / (1 - p), rel=1e-3)
    torch.set_rng_state(state)
    assert torch.equal(Dropout(p)(x), out)


@pytest.mark.parametrize("compact", [False, True])
def test_no_output_depends_on_a_later_token(compact):
    model, src, tgt = small_model(), torch.tensor([[3, 4]]), torch.tensor([[1, 3, 4, 5, 6]])
    mask = CausalMask() if compact else subsequent_mask(5)
    for place in range(1, 5):
        changed = tgt.clone()
        changed[0, place] = 9
        before, after = model(src, tgt, None, mask), model(src, changed, None, mask)
        assert_close(before[:, :place], after[:, :place])
        assert not torch.allclose(before[:, place], after[:, place])


def test_padding_changes_nothing():
    model, alone = small_model(), Batch(torch.tensor([[3, 2]]), torch.tensor([[1, 2]]))
    assert_close(forward(model, padded_batch())[2, :1], forward(model, alone)[0])


@pytest.mark.parametrize("row", [[1, 3, 4, 0, 0, 0], [0, 0, 1, 3, 4, 2], [1, 0, 3, 4, 2, 0]])
def test_compact_mask_equals_dense_wherever_the_padding_is(row):
    model, batch = small_model(), Batch(torch.tensor([[3, 2]]), torch.tensor([row]))
    compact = model(batch.src, batch.trg, batch.src_mask, batch.causal_mask)
    assert "trg_mask" not in vars(batch)
    assert_close(compact[batch.trg != 0], forward(model, batch)[batch.trg != 0])


def test_masks_never_broadcast_over_heads():
    attn, x = MultiHeadedAttention(4, 16, 0.0), torch.randn(4, 4, 16)
    with record_attention(attn):
        attn(x[:3], x[:3], x[:3], subsequent_mask(4)[0])
        assert torch.equal(attn.attn > 0, subsequent_mask(4).expand(3, 4, 4, 4))
    q, mask = torch.randn(4, 4, 4, 2), torch.rand(4, 4, 4) > 0.5
    assert torch.equal(attention(q, q, q, mask)[1] > 0, mask[:, None].expand(4, 4, 4, 4))
    with pytest.raises(InputError, match=r"\(4, 1, 3\)"):
        attn(x, x, x, torch.ones(4, 1, 3))


@pytest.mark.parametrize("rows", [2, 3, 5])
@pytest.mark.parametrize("fused", [False, True])
def test_a_padding_mask_without_its_middle_axis_is_refused_at_any_batch_size(rows, fused):
    model, src = small_model(), torch.tensor([[3, 4, 2], *[[3, 2, 0]] * (rows - 1)])
    model.encoder.layers[0].self_attn.fused, x = fused, torch.randn(rows, 3, 16)
    for call in (
        lambda mask: model.encode(src, mask),
        lambda mask: attention(x, x, x, mask),
        lambda mask: greedy_decode(model, src, mask, 4, 1),
        lambda mask: beam_search(model, src, mask, 4, 1, 2, beam=3),
        CausalMask,
    ):
        with pytest.raises(InputError, match=r"\(batch, 1, keys\)"):
            call(src != 0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float32])
def test_mask_types(dtype):
    model, b = small_model(), padded_batch()
    assert_close(model(b.src, b.trg, b.src_mask.to(dtype), b.trg_mask.to(dtype)), forward(model, b))


@pytest.mark.parametrize(
    "mask",
    [nn.Transformer.generate_square_subsequent_mask(3), torch.zeros(3, 3), -1e9 * torch.eye(3)],
)
def test_additive_masks_are_refused(mask):
    x = torch.randn(1, 3, 8)
    with pytest.raises(InputError, match="additive"):
        MultiHeadedAttention(2, 8)(x, x, x, mask)


@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_a_fully_masked_row_is_finite(dropout):
    model = small_model(dropout=dropout)
    out = model.generator(
        forward(model, Batch(torch.tensor([[3, 2], [0, 0]]), torch.tensor([[1, 2], [0, 0]])))
    )
    out.sum().backward()
    assert out.isfinite().all() and all(p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.double])
def test_other_types(dtype):
    model, batch = small_model(dropout=0.1).eval(), padded_batch()
    expected, out = forward(model, batch), forward(model.to(dtype), batch)
    assert out.dtype == dtype and forward(model.train(), batch).isfinite().all()
    assert_close(out.float(), expected, atol=0.15, rtol=0)


def test_autocast():
    model, batch = small_model(), padded_batch()
    with torch.autocast("cpu", torch.bfloat16):
        out = forward(model, batch)
    assert_close(out.float(), forward(model, batch), atol=0.15, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_far_positions_are_accurate_and_not_stored(dtype):
    module = PositionalEncoding(5, 0.0, max_len=10).to(dtype)
    row = module(torch.zeros(1, 30, 5, dtype=dtype), offset=40_000)[0, 29]
    expected = [
        (math.cos if i % 2 else math.sin)(40_029 / 10_000 ** (i // 2 * 2 / 5)) for i in range(5)
    ]
    assert_close(row, torch.tensor(expected, dtype=dtype))
    assert not list(module.buffers())


def test_odd_and_indivisible_widths():
    assert forward(small_model(d_model=15, h=3), padded_batch()).shape == (3, 4, 15)
    with pytest.raises(InputError, match="15.*4"):
        small_model(d_model=15)


def test_recording_keeps_no_graph_and_changes_no_output():
    model, batch = small_model(), padded_batch()
    expected, cross = forward(model, batch), model.decoder.layers[1].src_attn
    assert_close(forward(copy.deepcopy(model), batch), expected)
    with record_attention(model):
        assert_close(forward(model, batch), expected)
        assert cross.attn.shape == (3, 4, 4, 5)
        copy.deepcopy(model)
    assert cross.attn is None


def test_tying():
    model = small_model(tie_embeddings=True)
    model.load_state_dict(small_model(tie_embeddings=True).state_dict())
    assert (
        model.src_embed[0].table.weight
        is model.tgt_embed[0].table.weight
        is model.generator.proj.weight
    )
    with pytest.raises(InputError, match="11 and 12"):
        make_model(11, 12, tie_embeddings=True)


def test_layers_start_different_and_share_nothing():
    model = small_model()
    matrices = [p for _, p in model.named_parameters(remove_duplicate=False) if p.dim() == 2]
    assert len({p.sum().item() for p in matrices}) == len(matrices)


def test_a_decoder_can_do_without_cross_attention():
    layer = DecoderLayer(
        8, MultiHeadedAttention(2, 8, 0.0), None, PositionwiseFeedForward(8, 8, 0.0), 0.0
    )
    decoder, x = Decoder(layer, 2), torch.randn(1, 5, 8)
    assert_close(
        decoder(x, None, None, CausalMask())[:, :3], decoder(x[:, :3], None, None, CausalMask())
    )
