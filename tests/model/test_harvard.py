import pytest
import torch
import torch.nn.functional as F
from helpers import forward, padded_batch, small_model

from annotated_transformer import InputError, load_harvard_state_dict
from annotated_transformer.model.positions import sinusoids


def harvard_weights():
    linears, norms = {"generator.proj": (11, 16)}, ["encoder.norm", "decoder.norm"]
    for side, attentions in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "src_attn"]):
        for layer in f"{side}.layers.0", f"{side}.layers.1":
            linears |= {
                f"{layer}.{name}.linears.{i}": (16, 16) for name in attentions for i in range(4)
            }
            linears |= {
                f"{layer}.feed_forward.w_1": (24, 16),
                f"{layer}.feed_forward.w_2": (16, 24),
            }
            norms += [f"{layer}.sublayer.{j}.norm" for j in range(len(attentions) + 1)]
    state = {}
    for name, shape in linears.items():
        state |= {f"{name}.weight": 0.3 * torch.randn(shape), f"{name}.bias": torch.randn(shape[0])}
    for name in norms:
        state |= {f"{name}.a_2": torch.rand(16) + 0.5, f"{name}.b_2": 0.1 * torch.randn(16)}
    for side in "src", "tgt":
        state |= {
            f"{side}_embed.0.lut.weight": 0.2 * torch.randn(11, 16),
            f"{side}_embed.1.pe": sinusoids(50, 16)[None].float(),
        }
    return state


def by_formula(w, batch):
    """What those weights mean, with the n-1 norm, in terms of torch's functions."""

    def linear(x, name):
        return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(x, name):
        return (
            w[f"{name}.a_2"] * (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-6)
            + w[f"{name}.b_2"]
        )

    def stack(side, ids, embed, attentions):
        x = 4 * w[f"{embed}.0.lut.weight"][ids] + w[f"{embed}.1.pe"][:, : ids.size(1)]
        for layer in f"{side}.layers.0", f"{side}.layers.1":
            for j, (name, memory, mask) in enumerate(attentions):
                y = norm(x, f"{layer}.sublayer.{j}.norm")
                inputs = [y] + 2 * [y if memory is None else memory]
                qkv = [
                    linear(t, f"{layer}.{name}.linears.{i}").unflatten(2, (4, 4)).transpose(1, 2)
                    for i, t in enumerate(inputs)
                ]
                heads = F.scaled_dot_product_attention(*qkv, mask[:, None])
                x = x + linear(heads.transpose(1, 2).flatten(2), f"{layer}.{name}.linears.3")
            y = norm(x, f"{layer}.sublayer.{len(attentions)}.norm")
            x = x + linear(
                linear(y, f"{layer}.feed_forward.w_1").relu(), f"{layer}.feed_forward.w_2"
            )
        return norm(x, f"{side}.norm")

    memory = stack("encoder", batch.src, "src_embed", [("self_attn", None, batch.src_mask)])
    hidden = stack(
        "decoder",
        batch.trg,
        "tgt_embed",
        [("self_attn", None, batch.trg_mask), ("src_attn", memory, batch.src_mask)],
    )
    return linear(hidden, "generator.proj").log_softmax(-1)


def test_outputs_agree():
    weights, model, batch = harvard_weights(), small_model(), padded_batch()
    load_harvard_state_dict(model, weights)
    torch.testing.assert_close(
        model.generator(forward(model, batch)), by_formula(weights, batch), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    "options", [{"N": 3}, {"d_ff": 8}, {"norm_first": False}, {"tie_embeddings": True}]
)
def test_a_model_that_does_not_fit_is_left_alone(options):
    model = small_model(**options)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    with pytest.raises(InputError, match="state dict"):
        load_harvard_state_dict(model, harvard_weights())
    torch.testing.assert_close(model.state_dict(), before)
