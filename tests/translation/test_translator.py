import copy

import ctranslate2
import pytest
import sacrebleu
import torch
from helpers import SMALL, small_model

from annotated_transformer import InputError, Translator, evaluate, train
from annotated_transformer.data.synthetic import synthetic_pairs
from annotated_transformer.data.tokenizers import CharTokenizer
from annotated_transformer.translation.attention_maps import attention_maps
from annotated_transformer.translation.export import ctranslate2_tokens, export_ctranslate2
from annotated_transformer.translation.settings import TextSettings

SENTENCE, TRANSLATION = "Den Hund ruft die Katze an.", "The cat phones the dog."


def test_order_blanks_and_raw_text(toy):
    texts = ["Die alte Ko\u0308nigin\u00a0sieht den Koch im Garten.", " ", SENTENCE]
    assert toy.translate(iter(texts)) == [
        "The old queen sees the cook in the garden.",
        "",
        TRANSLATION,
    ]
    assert toy.translate([]) == []
    with pytest.raises(InputError, match="list"):
        toy.translate(SENTENCE)


def test_a_long_text_is_translated_whole_with_a_warning(toy):
    toy.text = TextSettings(max_source_length=10)
    with pytest.warns(UserWarning, match="Text 2 is too long.*5 parts"):
        assert toy.translate(["", " ".join([SENTENCE] * 5)])[1] == " ".join([TRANSLATION] * 5)
    toy.text = TextSettings(max_target_length=2)
    with pytest.warns(UserWarning, match="cut off"):
        toy.translate([SENTENCE], beam=1)


@pytest.mark.parametrize("lowercase", [False, True])
def test_bleu_is_sacrebleu_on_natural_text(corpus, toy, lowercase):
    pairs = [(a, b.replace("the ", "THE ", 1)) for a, b in corpus.valid]
    toy.text = TextSettings(lowercase=lowercase)
    expected = sacrebleu.corpus_bleu(
        toy.translate([a for a, _ in pairs]), [[b for _, b in pairs]], lowercase=lowercase
    )
    result = evaluate(toy, pairs)
    assert (result.bleu, result.sentences) == (pytest.approx(expected.score), 10)
    assert ("case:lc" if lowercase else "case:mixed") in result.signature


def test_a_lowercase_corpus_gives_a_model_that_lowercases(corpus, tmp_path):
    translator = train(
        [(a.lower(), b.lower()) for a, b in corpus.train], tmp_path, steps=1, **SMALL
    )
    assert translator.encode(["DER Hund"]) == translator.encode(["der hund"])


@pytest.mark.parametrize("tied", [True, False])
def test_saving_and_loading(tmp_path, tied):
    tokenizer = CharTokenizer.learn({"de": ["abcdefg"]}, 99)
    Translator(model := small_model(tie_embeddings=tied, decoder_layers=1), tokenizer).save(
        tmp_path
    )
    state = torch.get_rng_state()
    loaded = Translator.load(tmp_path).model
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    assert (loaded.generator.proj.weight is loaded.src_embed[0].table.weight) == tied


@pytest.mark.filterwarnings("ignore:Text")
@pytest.mark.parametrize(
    "options", [None, {"norm_first": False, "tokenizer": "char", "tie_embeddings": False}]
)
def test_ctranslate2_gives_our_greedy_output(corpus, tmp_path, options):
    translator = (
        train(corpus, tmp_path / "run", steps=20, **SMALL, **options)
        if options
        else Translator.load()
    )
    export_ctranslate2(translator, tmp_path / "out")
    sources, tokens = (
        translator.encode([a for a, _ in synthetic_pairs(20)]),
        ctranslate2_tokens(translator),
    )
    engine = ctranslate2.Translator(str(tmp_path / "out"))
    for source, ours in zip(sources, translator.search(sources, beam=1), strict=True):
        [result] = engine.translate_batch(
            [[tokens[i] for i in source]],
            beam_size=1,
            max_decoding_length=len(ours),
            min_decoding_length=0,
            return_end_token=True,
        )
        assert result.hypotheses[0] == [tokens[i] for i in ours]
    with pytest.raises(InputError, match="not an empty folder"):
        export_ctranslate2(translator, tmp_path / "out")


def gelu(model, _):
    ours = model.decoder.layers[0].feed_forward
    ours.forward = lambda x: ours.contract(torch.nn.functional.gelu(ours.expand(x)))


def edited_chapter(model, monkeypatch):
    kind = type(model.generator)
    forward = kind.forward
    monkeypatch.setattr(kind, "forward", lambda self, x: forward(self, 1.01 * x))


def blind_past_100_tokens(model, _):
    model.encoder.register_forward_hook(
        lambda _, __, x: x * (torch.arange(x.size(1)) < 100)[:, None]
    )


def another_layer(model, _):
    model.encoder.layers[0].feed_forward = torch.nn.Identity()


@pytest.mark.parametrize("change", [gelu, edited_chapter, blind_past_100_tokens, another_layer])
def test_a_model_that_ctranslate2_would_compute_differently_is_refused(
    toy, tmp_path, monkeypatch, change
):
    change(toy.model, monkeypatch)
    with pytest.raises(InputError, match="plain model"):
        export_ctranslate2(toy, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_exporting_leaves_the_model_as_it_was(toy, tmp_path):
    before = copy.deepcopy(toy.model.bfloat16().train().state_dict())
    export_ctranslate2(toy, tmp_path / "out")
    torch.testing.assert_close(toy.model.state_dict(), before, rtol=0, atol=0)
    assert toy.model.training


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
def test_plots_have_queries_as_rows_and_keys_as_columns(toy, kind):
    maps = attention_maps(toy, SENTENCE)
    source, read = (
        ["Den", "Hund", "ruft", "die", "Katze", "an", ".", "</s>"],
        ["<s>", "The", "cat", "phones", "the", "dog", "."],
    )
    ax = maps.plot(kind, layer=1, head=2).axes[0]
    assert [label.get_text().split()[0] for label in ax.get_yticklabels()] == (
        source if kind == "encoder" else read
    )
    assert [label.get_text() for label in ax.get_xticklabels()] == (
        read if kind == "decoder" else source
    )
    drawn = torch.tensor(ax.images[0].get_array())
    assert torch.equal(drawn, maps.weights[kind][1, 2])
    torch.testing.assert_close(drawn.sum(1), torch.ones(len(drawn)))


def test_tokens_stay_text_in_a_plot(toy, tmp_path):
    maps = attention_maps(toy, SENTENCE)
    maps.source[0] = r"$\nonsense{$"
    maps.plot().savefig(tmp_path / "x.svg")
    assert r"$\nonsense{$" in (tmp_path / "x.svg").read_text("utf-8")
