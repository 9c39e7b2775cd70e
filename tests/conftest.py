import os
from pathlib import Path

import hypothesis
import pytest
import torch
from helpers import TOY

from annotated_transformer import Translator, load_corpus
from annotated_transformer.data.synthetic import synthetic_pairs

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # for the commands that tests start: workers share the cores
if not os.environ.get("ANNOTATED_TRANSFORMER_TEST_CUDA"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # exact comparisons need the CPU's repeatable sums
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("ANNOTATED_TRANSFORMER_TEST_DATA")):
        pytest.skip("set ANNOTATED_TRANSFORMER_TEST_DATA to the folder of real corpora")
    return Path(folder)


@pytest.fixture(scope="session")
def corpus():
    pairs = synthetic_pairs(70)
    return load_corpus(pairs[:60], valid=pairs[60:])


@pytest.fixture
def no_picture(monkeypatch, request):
    if "metrics" not in request.node.name:  # drawing takes longer than a test's run does
        monkeypatch.setattr("annotated_transformer.runs._run.MetricsLog.close", lambda self: None)


@pytest.fixture
def toy():
    return Translator.load(TOY)
