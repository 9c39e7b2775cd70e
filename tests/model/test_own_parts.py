"""No shortcut of ours may skip, or swap out, a part that a reader wrote."""

import copy
from itertools import islice

import own_models as own
import pytest
import torch
from helpers import forward, gradients, padded_batch, small_model
from torch import nn
from torch.testing import assert_close

from annotated_transformer import EncoderDecoder, InputError, Variant, beam_search, subsequent_mask
from annotated_transformer.decoding.sampling import Sampler
from annotated_transformer.language.generate import sampled_tokens
from annotated_transformer.language.language_model import LanguageArchitecture
from annotated_transformer.long.dilated import DilatedAttention
from annotated_transformer.model.transformer import initialize
from annotated_transformer.storage.architecture import Architecture
from annotated_transformer.training.muon import split_parameters

SIZES = {
    "vocab": 11,
    "layers": 2,
    "d_model": 16,
    "d_ff": 24,
    "heads": 4,
    "norm_first": True,
    "dropout": 0.0,
}
TRANSLATOR = Architecture(**SIZES, decoder_layers=2, tie_embeddings=False)


def hooked(sizes):
    model = sizes.build()
    model.decoder.layers[0].self_attn.register_forward_hook(lambda _, __, out: -out)
    return model


class TimeMajor(EncoderDecoder):
    def encode(self, src, src_mask):
        return super().encode(src, src_mask).transpose(0, 1)

    def decode(self, memory, *rest):
        return super().decode(memory.transpose(0, 1), *rest)


def time_major(sizes):
    (model := sizes.build()).__class__ = TimeMajor
    return model


def assigned(sizes):
    attn = (model := sizes.build()).decoder.layers[1].src_attn
    attn.forward = lambda *inputs: 3 * type(attn).forward(attn, *inputs)
    return model


@pytest.mark.parametrize("build", [*own.CHANGES, own.Recurrent, hooked, assigned, time_major])
def test_a_wide_beam_finds_what_exhaustive_search_does(build):
    model, batch = (
        build(Architecture(**SIZES | {"vocab": 10}, decoder_layers=2)).eval(),
        padded_batch(),
    )
    words = [3, 4, 5]
    forbidden = [token for token in range(10) if token not in words]
    found = beam_search(
        model,
        batch.src,
        batch.src_mask,
        torch.tensor([4, 2, 3]),
        1,
        2,
        beam=27,
        length_penalty=0,
        forbidden=forbidden,
    )
    for src, length, best in zip(batch.src, (3, 1, 2), found, strict=True):
        every = torch.cartesian_prod(*[torch.tensor(words)] * length).view(-1, length)
        src = src[src != 0].expand(len(every), -1)
        mask, read = (
            (src != 0)[:, None],
            torch.cat([torch.ones_like(every[:, :1]), every[:, :-1]], 1),
        )
        hidden = model.decode(model.encode(src, mask), mask, read, subsequent_mask(length))
        scores = model.generator(hidden).log_softmax(-1).gather(2, every[..., None]).sum((1, 2))
        assert best.tokens == every[scores.argmax()].tolist()
        assert best.score == pytest.approx(scores.max().item(), abs=1e-4)


@pytest.mark.parametrize(
    "build", [own.nearby, own.smear, own.learned, own.raw_scores, own.RecurrentWriter]
)
def test_generating_is_a_whole_pass_at_each_step(build):
    model, text = build(LanguageArchitecture(**SIZES, tie_embeddings=False)).eval(), [1, 5, 6]
    for token in islice(sampled_tokens(model, text[1:], 64, Sampler(0)), 12):
        assert token == 4 + model.generator(model(torch.tensor([text])))[0, -1, 4:].argmax()
        text.append(token)


def hand_placed(sizes):
    (model := sizes.build()).encoder.layers[0].self_attn = DilatedAttention(4, 16, [(2, 1)])
    return model


@pytest.mark.parametrize(
    "build", [own.gelu, own.nearby, own.learned, own.without_biases, hand_placed]
)
def test_chunking_the_feed_forward_changes_no_result(build):
    plain = build(TRANSLATOR)
    chunked = Variant(ff_chunk=4).apply(copy.deepcopy(plain))
    results = []
    for model in plain, chunked:
        model.generator(hidden := forward(model, padded_batch())).square().mean().backward()
        results.append([hidden, *gradients(model).values()])
    assert_close(*results)


@pytest.mark.parametrize(
    ("build", "options", "part"),
    [
        (own.nearby, {"attention": "dilated"}, "Nearby"),
        (own.nearby, {"positions": "rotary"}, "Nearby"),
        (own.learned, {"positions": "axial"}, "Learned"),
    ],
)
def test_a_variant_does_not_drop_your_code(build, options, part):
    with pytest.raises(InputError, match=f"{next(iter(options))}.*{part}"):
        Variant(**options).apply(build(TRANSLATOR))


def test_reversible_layers_do_not_bypass_your_layer():
    layer = (model := small_model()).encoder.layers[0]
    layer.__class__ = type("Parallel", (type(layer),), {"__module__": __name__})
    with pytest.raises(InputError, match="reversible.*Parallel"):
        Variant(reversible=True).apply(model)


def test_muon_takes_the_maps_whatever_their_names():
    def chosen(model):
        matrices, rest = split_parameters(model)
        assert len(matrices) + len(rest) == len(list(model.parameters()))
        return {name for name, p in model.named_parameters() if any(p is m for m in matrices)}

    assert chosen(own.Recurrent(TRANSLATOR)) == {"mix.weight"} | {
        f"{rnn}.weight_{kind}_l0" for rnn in ("reader", "writer") for kind in ("ih", "hh")
    }
    model = own.linear_head(TRANSLATOR)
    expected = {n for n, p in model.named_parameters() if ".layers." in n and p.dim() == 2}
    model.encoder.distances = nn.Embedding(5, 4)
    assert chosen(model) == expected
    assert chosen(torch.compile(model, backend="eager")) == {f"_orig_mod.{n}" for n in expected}


def test_initialising_needs_no_bias():
    nn.init.zeros_((layer := nn.Linear(3, 3, bias=False)).weight)
    initialize(layer)
    assert layer.weight.all()
