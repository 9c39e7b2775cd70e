"""Each fast copy against the plain code that it stands for. `make prove` runs this file."""

import copy
import random
from itertools import islice

import pytest
import torch
import torch.nn.functional as F
from helpers import gradients, small_model
from torch.testing import assert_close

from annotated_transformer import (
    Batch,
    Generator,
    LabelSmoothing,
    MultiHeadedAttention,
    Variant,
    chunked_loss,
    language_loss,
    make_language_model,
    plain,
    translation_loss,
)
from annotated_transformer.decoding.beam_search import Search, n_best_search
from annotated_transformer.decoding.cache_check import cache_for
from annotated_transformer.decoding.sampling import Sampler
from annotated_transformer.fast import products
from annotated_transformer.fast.rule import edited
from annotated_transformer.language.generate import sampled_tokens
from annotated_transformer.model.lora import add_adapters
from annotated_transformer.model.masks import CausalMask
from annotated_transformer.model.modern import SwiGLU
from annotated_transformer.model.transformer import evaluating
from annotated_transformer.pretrained.configs import Gpt2Config, LlamaConfig
from annotated_transformer.pretrained.gpt2 import make_gpt2
from annotated_transformer.pretrained.llama import MixtureOfExperts, make_llama
from annotated_transformer.translation.sampled import SampledLoss

VARIANTS = [
    {},
    {"positions": "rotary"},
    {"positions": "axial", "reversible": True, "ff_chunk": 16},
    {"positions": "rotary", "attention": "dilated", "segment": 8, "share_layers": True},
]


def both(work):
    torch.manual_seed(1)
    fast = work()
    torch.manual_seed(1)
    with plain():
        return fast, work()


def ragged(lengths):
    rows = [torch.randint(3, 11, (length,)) for length in lengths]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


def loss_and_gradients(loss, model, batch):
    model.zero_grad()
    (value := loss(model, batch, 0.1)).backward()
    return value, gradients(model)


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 70), (9, 70), (70, 70), (2100, 2100)])
@pytest.mark.parametrize("kind", ["none", "padding", "causal", "causal with gaps", "written out"])
def test_fused_attention(queries, keys, kind):
    rows = 1 if keys > 1000 else 9
    attn, x = (
        MultiHeadedAttention(1 if keys > 1000 else 2, 8, 0.0),
        torch.randn(rows, keys, 8, requires_grad=True),
    )
    real = torch.rand(rows, 1, keys) < 0.8
    real[..., 0] = True
    mask = {
        "none": None,
        "padding": real,
        "causal": CausalMask(),
        "causal with gaps": CausalMask(real),
        "written out": torch.rand(rows, queries, keys) < 0.5,
    }[kind]

    def work():
        output = attn(3 * x[:, -queries:], x, x, mask)
        return output, torch.autograd.grad(output.square().sum(), x)

    assert not edited(attn)
    assert_close(*both(work), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pad", [0, 4, None])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("kind", ["usual", "no bias", "frozen"])
def test_the_closed_form(pad, smoothing, kind):
    generator, criterion = Generator(8, 300).double(), LabelSmoothing(300, pad, smoothing)
    x, y = (
        torch.randn(3, 200, 8, dtype=torch.float64).mul(20).requires_grad_(),
        torch.randint(9, (3, 200)),
    )
    if kind == "no bias":
        generator.proj.bias = None
    generator.requires_grad_(kind != "frozen")

    def work():
        loss = chunked_loss(generator, criterion, x, y, 256)
        return loss, torch.autograd.grad(
            loss / 7, [x, *(p for p in generator.parameters() if p.requires_grad)]
        )

    assert not edited(generator, criterion)
    assert_close(*both(work))


@pytest.mark.parametrize("options", [*VARIANTS, {"attention": "lsh", "bucket_size": 8}])
def test_a_translators_training_step(options):
    model = Variant(**options).apply(small_model()).double()
    batch = Batch(ragged([150, 40, 3]), ragged([7, 90, 130]))
    assert not edited(*model.modules())
    assert_close(*both(lambda: loss_and_gradients(translation_loss, model, batch)))


def writers():
    for options in VARIANTS:
        yield Variant(**options).apply(make_language_model(11, 2, 16, 24, 4, 0.0))
    yield make_gpt2(Gpt2Config.of({"vocab_size": 11, "n_embd": 16, "n_layer": 2, "n_head": 2}))
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "vocab_size": 11}
    llama = make_llama(LlamaConfig.of(sizes | {"num_attention_heads": 4, "num_key_value_heads": 2}))
    llama.decoder.layers[0].feed_forward = MixtureOfExperts(16, [SwiGLU(16, 8) for _ in range(3)])
    add_adapters(llama, 2)
    yield llama


@pytest.mark.parametrize("model", list(writers()))
def test_a_language_models_step_and_its_cache(model):
    tokens = torch.randint(1, 11, (1, 300))
    model, batch = model.double().eval(), Batch(tokens, tokens)
    assert_close(*both(lambda: loss_and_gradients(language_loss, model, batch)))
    cache = cache_for(model)
    with torch.no_grad():
        steps = [model(part, cache=cache) for part in tokens.split([250, 10, *[1] * 40], 1)]
        with plain():
            assert_close(torch.cat(steps, 1), model(tokens))
    fast, slow = both(lambda: list(islice(sampled_tokens(model, [5, 6], 12, Sampler()), 20)))
    assert fast == slow


@pytest.mark.parametrize("seed", range(8))
def test_the_batched_search(seed):
    rng, model = random.Random(seed), Variant(**VARIANTS[seed % 4]).apply(small_model()).double()
    model.generator.proj.bias.data[2] = -9 if seed < 2 else 0.5  # long outputs, or ones that end
    src, limits = ragged([60, 5, 1]), torch.tensor([40 if seed < 2 else 8, 1, 6])
    settings = Search(
        1,
        2,
        rng.choice([1, 2, 4]) if seed < 2 else rng.choice([3, 12]),
        rng.choice([0, 0.6, 1.8]),
        (0, 1),
    )
    n = rng.choice([1, settings.beam])
    with evaluating(model):
        fast, slow = both(
            lambda: n_best_search(model, src, (src != 0)[:, None], limits, settings, n)
        )
    assert [[h.tokens for h in row] for row in fast] == [[h.tokens for h in row] for row in slow]
    assert_close(
        *([h.score for row in rows for h in row] for rows in (fast, slow)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (3, 5), (2, 50), (0, 4)])
@pytest.mark.parametrize("outputs", [12, 13])
@pytest.mark.parametrize("bias", [True, False])
def test_the_products(monkeypatch, shape, outputs, bias):
    monkeypatch.setattr(products, "_CONVOLVE", True)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    layer, x = torch.nn.Linear(8, outputs, bias), torch.randn(*shape, 8)
    with torch.no_grad(), products.fast_products(layer):
        assert type(layer) is products.Linear
        assert_close(layer(x), F.linear(x, layer.weight, layer.bias))
    assert type(layer) is torch.nn.Linear


def test_rounded_rows_in_16_bits():
    model, batch = small_model(), Batch(ragged([30, 9, 3]), ragged([7, 25, 13]))
    other = copy.deepcopy(model)
    with torch.autocast("cpu", torch.bfloat16), products.fast_products(model):
        fast = loss_and_gradients(translation_loss, model, batch)
    with plain():
        slow = loss_and_gradients(translation_loss, other, batch)
    found, expected = (torch.cat([g.flatten() for g in x[1].values()]) for x in (fast, slow))
    assert_close(fast[0], slow[0], atol=0, rtol=0.01)
    assert torch.cosine_similarity(found, expected, dim=0) > 0.99


def test_plain_scores_the_whole_vocabulary():
    model, batch = small_model(400), Batch(ragged([5, 4]), ragged([6, 3]))
    estimate, whole = both(lambda: SampledLoss(torch.ones(400), 100)(model, batch, 0.0))
    assert_close(whole, translation_loss(model, batch, 0.0))
    assert estimate != whole and estimate.item() == pytest.approx(whole.item(), rel=0.05)
