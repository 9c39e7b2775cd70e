"""Models as readers write them. `--build` reads this file too."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from annotated_transformer import Generator, MultiHeadedAttention, PositionwiseFeedForward


def layers(model):
    return [
        layer
        for stack in ("encoder", "decoder")
        for layer in getattr(getattr(model, stack, None), "layers", [])
    ]


class Gelu(PositionwiseFeedForward):
    def forward(self, x):
        return self.contract(F.gelu(self.expand(x)))


class Nearby(MultiHeadedAttention):
    """Prefers close keys. It needs a mask that is a tensor, and all the queries."""

    def forward(self, query, key, value, mask=None):
        q, (k, v) = self.split_heads(self.query(query)), self.keys_and_values(key, value)
        distance = (torch.arange(q.size(2))[:, None] - torch.arange(k.size(2))).abs().to(q)
        scores = q @ k.mT / math.sqrt(self.d_k) - distance
        if mask is not None:
            scores = scores.masked_fill(mask.unsqueeze(1) == 0, -math.inf)
        return self.output((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))


class Smear(nn.Module):
    """Stands where a feed-forward network should, but reads the positions before."""

    def forward(self, x):
        return x.cumsum(1) / 4


class Learned(nn.Module):
    """Positions with no `offset`."""

    def __init__(self, d_model):
        super().__init__()
        self.table = nn.Parameter(torch.randn(600, d_model) / 4)

    def forward(self, x):
        return x + self.table[: x.size(1)]


class Stateful(nn.Module):
    """Buffers of each kind, and odd parameters. A folder in formats/ needs it to stay as it is."""

    def __init__(self, d_model):
        super().__init__()
        self.gain, self.unused = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.ones(2))
        self.frozen = nn.Parameter(torch.randn(d_model), requires_grad=False)
        self.register_buffer("order", torch.randperm(d_model))
        self.register_buffer("mean", torch.zeros(d_model))
        self.register_buffer("floor", torch.tensor(-math.inf))

    def forward(self, x):
        if self.training:
            self.mean.lerp_(x.detach().float().mean((0, 1)), 0.1)
        return (self.gain * x[..., self.order] - self.mean + self.frozen).maximum(self.floor)


class Head(nn.Linear):
    def forward(self, x):
        return super().forward(x).log_softmax(-1)


class Recurrent(nn.Module):
    """A GRU with attention. It has no `forward`, and its memory is a tuple."""

    def __init__(self, sizes):
        super().__init__()
        d = sizes.d_model
        self.words, self.mix = nn.Embedding(sizes.vocab, d), nn.Linear(2 * d, d)
        self.reader, self.writer = (nn.GRU(d, d, batch_first=True) for _ in range(2))
        self.generator = Generator(d, sizes.vocab)

    def encode(self, src, src_mask):
        states = self.reader(self.words(src))[0]
        return states, states[torch.arange(len(src)), src_mask.sum(dim=(1, 2)) - 1][None]

    def decode(self, memory, src_mask, tgt, tgt_mask):
        states, x = memory[0], self.writer(self.words(tgt), memory[1])[0]
        weights = (x @ states.mT).masked_fill(src_mask == 0, -math.inf).softmax(-1)
        return self.mix(torch.cat([x, weights @ states], -1)).tanh()


class RecurrentWriter(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        d = sizes.d_model
        self.words, self.rnn = nn.Embedding(sizes.vocab, d), nn.GRU(d, d, batch_first=True)
        self.generator = Generator(d, sizes.vocab)

    def forward(self, tokens):
        return self.rnn(self.words(tokens))[0]


def gelu(sizes):
    for layer in layers(model := sizes.build()):
        layer.feed_forward = Gelu(sizes.d_model, sizes.d_ff)
    return model


def nearby(sizes):
    for layer in layers(model := sizes.build()):
        for name in "self_attn", "src_attn":
            if getattr(layer, name, None) is not None:
                setattr(layer, name, Nearby(sizes.heads, sizes.d_model))
    return model


def smear(sizes):
    (model := sizes.build()).decoder.layers[0].feed_forward = Smear()
    return model


def learned(sizes):
    (model := sizes.build()).tgt_embed[1] = Learned(sizes.d_model)
    return model


def stateful(sizes):
    (model := sizes.build()).tgt_embed.append(Stateful(sizes.d_model))
    return model


def without_biases(sizes):
    for module in (model := sizes.build()).modules():
        if isinstance(module, nn.Linear | nn.LayerNorm):
            module.bias = None
    return model


def linear_head(sizes):
    (model := sizes.build()).generator = Head(sizes.d_model, sizes.vocab)
    return model


def raw_scores(sizes):
    (model := sizes.build()).generator = nn.Linear(sizes.d_model, sizes.vocab)
    return model


def linear_inside(sizes):
    (model := sizes.build()).generator.proj = Head(sizes.d_model, sizes.vocab)
    return model


def lazy(sizes):
    (model := sizes.build()).src_embed.append(nn.LazyLinear(sizes.d_model))
    return model


def compiled(sizes):
    return torch.compile(sizes.build(), backend="eager")


CHANGES = [
    gelu,
    nearby,
    smear,
    learned,
    stateful,
    without_biases,
    linear_head,
    raw_scores,
    linear_inside,
]
