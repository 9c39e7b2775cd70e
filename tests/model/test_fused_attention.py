"""`fused=True` against the plain formula."""

import pytest
import torch
from torch.testing import assert_close

from annotated_transformer import MultiHeadedAttention
from annotated_transformer.model.masks import CausalMask


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 70), (9, 70), (70, 70)])
@pytest.mark.parametrize("kind", ["none", "padding", "causal", "causal with gaps", "written out"])
def test_fused_attention_gives_the_plain_output_and_gradient(queries, keys, kind):
    attn, x = MultiHeadedAttention(2, 8, 0.0), torch.randn(9, keys, 8, requires_grad=True)
    real = torch.rand(9, 1, keys) < 0.8
    real[..., 0] = True
    mask = {
        "none": None,
        "padding": real,
        "causal": CausalMask(),
        "causal with gaps": CausalMask(real),
        "written out": torch.rand(9, queries, keys) < 0.5,
    }[kind]

    def run(fused):
        attn.fused = fused
        output = attn(3 * x[:, -queries:], x, x, mask)
        return output, torch.autograd.grad(output.square().sum(), x)

    assert_close(run(True), run(False), atol=1e-4, rtol=1e-4)
