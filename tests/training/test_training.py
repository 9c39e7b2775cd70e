import pytest
import torch
from helpers import small_model
from torch.testing import assert_close

from annotated_transformer import (
    Batch,
    ChunkedLossCompute,
    InputError,
    LabelSmoothing,
    LinearOpt,
    MyIterator,
    NoamOpt,
    SimpleLossCompute,
    average,
    batch_size_fn,
    get_std_opt,
    load_corpus,
    make_model,
    rebatch,
    run_epoch,
)
from annotated_transformer.training.muon import Muon, orthogonalize


def test_batch():
    batch = Batch(torch.tensor([[5, 2]]), torch.tensor([[0, 5, 1, 2, 2]]), pad=2)
    assert (batch.tgt.tolist(), batch.tgt_y.tolist(), batch.ntokens) == (
        [[0, 5, 1, 2]],
        [[5, 1, 2, 2]],
        2,
    )
    assert batch.src_mask.tolist() == [[[True, False]]]
    assert batch.tgt_mask.sum(-1).tolist() == [[1, 2, 3, 3]]


def padded_batch():
    return Batch(torch.tensor([[5, 6], [5, 0]]), torch.tensor([[1, 7, 8, 2], [1, 2, 0, 0]]))


def devices_of(batch):
    """The device of every tensor that a batch with a target offers. This builds its dense mask."""
    names = ["src", "src_mask", "trg", "tgt", "trg_y", "tgt_y", "trg_mask", "tgt_mask", "ntokens"]
    tensors = [batch.causal_mask.padding, *(getattr(batch, name) for name in names)]
    return {tensor.device.type for tensor in tensors}


@pytest.mark.parametrize("mask_is_built", [False, True])
def test_to_moves_every_tensor_and_leaves_the_original(mask_is_built):
    batch = padded_batch()
    if mask_is_built:
        assert batch.trg_mask.shape == (2, 3, 3)
    moved = batch.to("meta")
    assert devices_of(moved) == {"meta"}
    assert devices_of(batch) == {"cpu"}


def test_to_keeps_the_values():
    batch = padded_batch()
    moved = batch.to(torch.device("cpu"))
    assert moved is not batch and moved.pad == batch.pad
    for name in "src", "src_mask", "trg", "trg_y", "trg_mask", "ntokens":
        assert torch.equal(getattr(moved, name), getattr(padded_batch(), name)), name


def test_to_works_without_a_target():
    batch = Batch(torch.tensor([[5, 0]]))
    moved = batch.to("meta")
    assert moved.src.is_meta and moved.src_mask.is_meta
    assert batch.src.is_cpu and batch.src_mask.is_cpu
    assert not hasattr(moved, "trg")


def test_noam_follows_the_paper_and_restores():
    opt = get_std_opt(model := small_model())
    assert opt.rate() == 0
    for step in 1, 4000, 9000:
        assert opt.rate(step) == pytest.approx(2 / 4 * min(step**-0.5, step / 4000**1.5))
    assert (opt.optimizer.defaults["betas"], opt.optimizer.defaults["eps"]) == ((0.9, 0.98), 1e-9)
    opt.step(), opt.step()
    (other := get_std_opt(model)).load_state_dict(opt.state_dict())
    assert other.rate() == opt.rate(2)


def test_an_empty_epoch_is_a_clear_error():
    with pytest.raises(InputError, match="no target tokens"):
        run_epoch([], small_model(), None)


@pytest.mark.parametrize("count", [1, 3])
def test_average(count):
    models = [small_model(tie_embeddings=True) for _ in range(count)]
    expected = {
        name: sum(m.state_dict()[name] for m in models) / count for name in models[0].state_dict()
    }
    average(models[0], models)
    assert_close(models[0].state_dict(), expected)
    with pytest.raises(InputError, match="architecture"):
        average(models[0], [small_model()])


@pytest.mark.parametrize("shape", [(8, 32), (32, 8)])
def test_muon_steps_along_the_polar_factor(shape):
    weight = torch.nn.Parameter(torch.zeros(shape))
    weight.grad = torch.randn(shape)
    u, _, vh = torch.linalg.svd(weight.grad, full_matrices=False)
    Muon([weight], lr=0.1).step()
    assert torch.cosine_similarity(-weight.flatten(), (u @ vh).flatten(), dim=0) > 0.97
    assert torch.equal(orthogonalize(torch.zeros(1, *shape)), torch.zeros(1, *shape))


def torchtext_dataset(pairs):
    import spacy
    from torchtext import data

    def field(language, **marks):
        rules = spacy.blank(language).tokenizer
        return data.Field(
            tokenize=lambda text: [t.text for t in rules(text)], pad_token="<blank>", **marks
        )

    fields = [("src", field("de")), ("trg", field("en", init_token="<s>", eos_token="</s>"))]
    dataset = data.Dataset([data.Example.fromlist(pair, fields) for pair in pairs], fields)
    for _, side in fields:
        side.build_vocab(dataset)
    return dataset


def classic_iterator(dataset, train):
    return MyIterator(
        dataset,
        batch_size=300,
        device=-1,
        repeat=False,
        sort_key=lambda e: (len(e.src), len(e.trg)),
        batch_size_fn=batch_size_fn,
        train=train,
    )


@pytest.mark.parametrize("source", ["synthetic", "iwslt14-sample"])
def test_the_classic_loop_with_torchtext(source, request):
    corpus = load_corpus(
        source if source == "synthetic" else request.getfixturevalue("real_data") / source
    )
    dataset, losses = torchtext_dataset(corpus.train[:150]), []
    german, english = (dataset.fields[name].vocab for name in ("src", "trg"))
    pad = english.stoi["<blank>"]
    for compute in SimpleLossCompute, ChunkedLossCompute:
        torch.manual_seed(0)
        model = make_model(len(german), len(english), N=1, d_model=16, d_ff=32, h=2)
        criterion, opt = (
            LabelSmoothing(len(english), pad, 0.1),
            NoamOpt(16, 0.2, 10, torch.optim.Adam(model.parameters())),
        )
        training, validation = classic_iterator(dataset, True), classic_iterator(dataset, False)
        for _ in range(3):
            run_epoch(
                (rebatch(pad, b) for b in training),
                model.train(),
                compute(model.generator, criterion, opt),
            )
            losses.append(
                run_epoch(
                    (rebatch(pad, b) for b in validation),
                    model.eval(),
                    compute(model.generator, criterion),
                )
            )
    assert losses[0] > losses[1] > losses[2]
    assert losses[:3] == pytest.approx(losses[3:], rel=1e-2)


def test_classic_iterators_are_time_major_and_share_no_state(corpus):
    dataset = torchtext_dataset(corpus.train)
    alone = [batch.src.tolist() for batch in classic_iterator(dataset, False)]
    training = classic_iterator(dataset, True)
    together = list(zip(classic_iterator(dataset, False), training, strict=True))
    assert [a.src.tolist() for a, _ in together] == alone
    assert sum(b.src.size(1) for _, b in together) == len(dataset)
    assert all(max(b.src.numel(), b.trg.numel()) <= 300 for _, b in together)
    assert [b.src.tolist() for b in training] != [b.src.tolist() for b in training]


def test_linear_opt_steps_as_torchs_scheduler_and_clipping_do():
    ours, theirs = (torch.ones(2, 3, requires_grad=True) for _ in range(2))
    opt = LinearOpt([torch.optim.SGD([ours], 0.5)], steps=10, warmup=4)
    sgd = torch.optim.SGD([theirs], 0.5)
    schedule = torch.optim.lr_scheduler.LambdaLR(sgd, lambda n: min((n + 1) / 4, 1 - n / 10))
    for size in range(10):
        ours.grad = size * torch.randn(2, 3) / 10
        theirs.grad = ours.grad / max(1, ours.grad.norm())
        opt.step(), opt.zero_grad(), sgd.step(), schedule.step()
        torch.testing.assert_close(ours, theirs)
    ours.grad = torch.ones(2, 3)
    opt.step(), opt.step()  # past the end the rate stays at zero
    torch.testing.assert_close(ours, theirs)
