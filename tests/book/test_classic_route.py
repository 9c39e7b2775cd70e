"""The model folder that "The classic route" saves works with the commands."""

import subprocess

import pytest
from book import BOOK, read
from helpers import COMMAND, write_pairs

from annotated_transformer import Translator
from annotated_transformer.data.synthetic import synthetic_pairs

PAIRS = synthetic_pairs(320)


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    """The chapter's variables, after a short run of its cells up to the one that saves."""
    scratch = tmp_path_factory.mktemp("classic")
    write_pairs(scratch / "train", PAIRS[20:])
    write_pairs(scratch / "valid", PAIRS[:20])
    settings = {"DATA": str(scratch), "RUNS": scratch / "runs", "STEPS": 32, "DEVICE": "cpu"}
    variables = {}
    for cell in read(BOOK / "06_experiments" / "06_classic_route.ipynb").cells:
        if cell.cell_type == "code" and cell.id != "setup" and "folder" not in variables:
            exec(cell.source, variables)
            variables.update(settings)
    return variables


def run_command(*arguments, text=None):
    result = subprocess.run(
        [*COMMAND, *arguments], input=text, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_translate_gives_the_chapters_own_translations(chapter):
    # The last two have a word that neither vocabulary has, and one that only the English has.
    sources = [source for source, _ in PAIRS[:20]] + ["Der Igel schläft.", "Der dog schläft."]
    expected = [chapter["translate"](source) for source in sources]
    assert len(set(expected)) > 3  # the model has learned to read its source
    output = run_command("translate", "--model", chapter["folder"], text="\n".join(sources))
    assert output.splitlines() == expected


def test_the_saved_model_gives_german_words_no_probability(chapter):
    translator = Translator.load(chapter["folder"])
    [scored] = translator.score(["Der Hund schläft."], ["hund"])
    assert scored.tokens[0] == " hund" and scored.probabilities[0] == 0


def test_attention_opens_the_folder(chapter, tmp_path):
    page = tmp_path / "attention.html"
    run_command("attention", "Der Hund schläft.", "--model", chapter["folder"], "--out", page)
    assert "hund" in page.read_text("utf-8")
