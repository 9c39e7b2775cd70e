"""The Transformer of "Attention Is All You Need", as the book builds it.

Each name is imported from its module when it is first used. So the model needs only torch, and the
command's `--help` does not even wait for that.
"""

# ruff: noqa: F401
__version__ = "0.1.0"

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES = {
    "data.batching": "MyIterator TokenBatches batch_size_fn encode_pairs pad_rows rebatch",
    "data.corpus": "Corpus load_corpus",
    "data.mixing": "mix",
    "data.tokenizers": "BpeTokenizer END PAD START",
    "decoding.beam_search": "beam_search",
    "decoding.greedy": "data_gen greedy_decode",
    "errors": "InputError",
    "language.language_model": "LanguageModel language_loss",
    "long.variants": "Variant",
    "model.attention": "MultiHeadedAttention attention record_attention",
    "model.decoder_only": "make_language_model",
    "model.embeddings": "Embeddings",
    "model.harvard": "load_harvard_state_dict",
    "model.layers": "Decoder DecoderLayer Encoder EncoderLayer LayerNorm "
    "PositionwiseFeedForward SublayerConnection clones",
    "model.masks": "subsequent_mask",
    "model.parts": "use_attention",
    "model.positions": "PositionalEncoding sinusoids",
    "model.transformer": "EncoderDecoder Generator evaluating initialize make_model",
    "pretrained.loading": "load_pretrained",
    "progress": "TrainingProgress",
    "runs.comparison": "compare",
    "runs.job": "Job",
    "runs.trainer": "Event",
    "runs.training": "make_job train",
    "storage.architecture": "Architecture",
    "storage.folder": "ModelFolder",
    "training.batch": "Batch",
    "training.chunked_loss": "ChunkedLossCompute chunked_loss",
    "training.epoch": "average run_epoch",
    "training.label_smoothing": "LabelSmoothing",
    "training.loss_compute": "SimpleLossCompute simple_loss",
    "training.muon": "Muon split_parameters",
    "training.noam": "LinearOpt NoamOpt get_std_opt linear_rate noam_rate",
    "translation.loss": "translation_loss",
    "translation.scoring": "evaluate score",
    "translation.settings": "TextSettings",
    "translation.translator": "Translation Translator",
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from .data.batching import MyIterator, TokenBatches, batch_size_fn, encode_pairs, pad_rows, rebatch
    from .data.corpus import Corpus, load_corpus
    from .data.mixing import mix
    from .data.tokenizers import BpeTokenizer, END, PAD, START
    from .decoding.beam_search import beam_search
    from .decoding.greedy import data_gen, greedy_decode
    from .errors import InputError
    from .language.language_model import LanguageModel, language_loss
    from .long.variants import Variant
    from .model.attention import MultiHeadedAttention, attention, record_attention
    from .model.decoder_only import make_language_model
    from .model.embeddings import Embeddings
    from .model.harvard import load_harvard_state_dict
    from .model.layers import Decoder, DecoderLayer, Encoder, EncoderLayer, LayerNorm, PositionwiseFeedForward, SublayerConnection, clones
    from .model.masks import subsequent_mask
    from .model.parts import use_attention
    from .model.positions import PositionalEncoding, sinusoids
    from .model.transformer import EncoderDecoder, Generator, evaluating, initialize, make_model
    from .pretrained.loading import load_pretrained
    from .progress import TrainingProgress
    from .runs.comparison import compare
    from .runs.job import Job
    from .runs.trainer import Event
    from .runs.training import make_job, train
    from .storage.architecture import Architecture
    from .storage.folder import ModelFolder
    from .training.batch import Batch
    from .training.chunked_loss import ChunkedLossCompute, chunked_loss
    from .training.epoch import average, run_epoch
    from .training.label_smoothing import LabelSmoothing
    from .training.loss_compute import SimpleLossCompute, simple_loss
    from .training.muon import Muon, split_parameters
    from .training.noam import LinearOpt, NoamOpt, get_std_opt, linear_rate, noam_rate
    from .translation.loss import translation_loss
    from .translation.scoring import evaluate, score
    from .translation.settings import TextSettings
    from .translation.translator import Translation, Translator
else:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)

    def __dir__():
        return sorted({*__all__, *globals()})
