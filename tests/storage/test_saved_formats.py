"""Folders that earlier code wrote. They are never regenerated."""

import json
import math
import shutil

import own_models
import pytest
from helpers import ROOT

from annotated_transformer import LanguageModel, ModelFolder, Translator, load_corpus, train
from annotated_transformer.data.batching import TokenBatches, encode_pairs
from annotated_transformer.language.text import Texts
from annotated_transformer.runs.run import Checkpoints
from annotated_transformer.runs.trainer import validation_loss
from annotated_transformer.storage.folder import FORMAT_VERSION
from annotated_transformer.translation.loss import translation_loss

FORMATS = ROOT / "tests" / "formats"


def test_every_version_has_a_folder():
    assert sorted(int(path.name) for path in FORMATS.iterdir()) == [*range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize(
    ("saved", "build"), [("1", None), ("2/translator", None), ("3/translator", own_models.stateful)]
)
def test_a_translator_still_opens_translates_and_resumes(tmp_path, saved, build):
    folder = shutil.copytree(FORMATS / saved, tmp_path / "run")
    pairs, translator = (
        json.loads((folder / "pairs.json").read_text("utf-8")),
        Translator.load(folder, build=build),
    )
    assert translator.translate([a for a, _ in pairs]) == [b for _, b in pairs]
    loss = validation_loss(
        translator.model,
        translation_loss,
        TokenBatches(encode_pairs(pairs, translator.tokenizer), 99),
    )
    assert loss == pytest.approx(ModelFolder(folder).metrics()[-1]["valid_loss"], rel=1e-4)
    resumed = train(load_corpus(pairs, valid=pairs), folder, resume=True, steps=152, build=build)
    assert Checkpoints(folder).latest().tensors["optimizer/1/0/step"] == 152
    assert resumed.translate([pairs[0][0]]) == [pairs[0][1]]


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_language_model_still_opens_generates_and_resumes(tmp_path, version):
    folder = shutil.copytree(FORMATS / version / "language", tmp_path / "run")
    text, model = (folder / "text.txt").read_text("utf-8"), LanguageModel.load(folder)
    assert "".join(model.generate(text[:7], 8, temperature=0)) == text[7:15]
    assert math.log(model.perplexity(text).perplexity) == pytest.approx(
        ModelFolder(folder).metrics()[-1]["valid_loss"], rel=1e-4
    )
    train(Texts(text * 8, text), folder, task="lm", resume=True, steps=152)
    assert Checkpoints(folder).latest().tensors["optimizer/1/0/step"] == 152
