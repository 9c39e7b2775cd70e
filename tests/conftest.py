import os
import re
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import hypothesis
import pytest
import torch
from helpers import ROOT, TOY
from playwright.sync_api import sync_playwright

from annotated_transformer import Translator, load_corpus
from annotated_transformer.data.synthetic import synthetic_pairs
from annotated_transformer.runs import run

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # for the commands that tests start: workers share the cores
if not os.environ.get("ANNOTATED_TRANSFORMER_TEST_CUDA"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # exact comparisons need the CPU's repeatable sums
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def outside_a_notebook(monkeypatch):
    """A test that starts a kernel imports ipykernel, which the library takes for a notebook."""
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)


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


@pytest.fixture(scope="session", autouse=True)
def no_picture():
    """Plotting the losses takes longer than a test's run does. Yields the real function."""
    real = run._plot_losses
    with mock.patch.object(run, "_plot_losses"):
        yield real


@pytest.fixture
def toy():
    return Translator.load(TOY)


@pytest.fixture(scope="session")
def site():
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "docs")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def browser_page():
    """A page that cannot leave this machine. Its `faults` lists each attempt."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        # Playwright would otherwise impose a light colour scheme on every frame.
        page = playwright.chromium.launch(executable_path=chromium).new_page(color_scheme="null")
        page.faults = []
        page.route(
            re.compile(r"^https?://(?!127\.0\.0\.1)"),
            lambda route: (page.faults.append(route.request.url), route.abort()),
        )
        yield page


@pytest.fixture
def page(browser_page):
    browser_page.on("pageerror", lambda error: browser_page.faults.append(error))
    yield browser_page
    assert browser_page.faults == []


def pytest_collection_modifyitems(items):
    """The longest test starts first, or one worker would finish it alone."""
    items.sort(key=lambda item: item.path.stem != "test_notebooks_alone")
