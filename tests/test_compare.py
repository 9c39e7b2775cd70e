from unittest import mock

import numpy as np
import own_models as own
import pytest
from helpers import SMALL, TOY, write_pairs

from annotated_transformer import (
    InputError,
    ModelFolder,
    Translator,
    compare,
    evaluate,
    load_corpus,
    train,
)

IDEAS = {
    "usual": {},
    "gelu": {"build": own.gelu},
    "near": {"build": own.nearby},
    "$slow$": {"lr": 1e-4},
}


@pytest.fixture(scope="module")
def runs(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for name, idea in IDEAS.items():
        for seed in range(3 if name == "usual" else 2):
            train(
                corpus,
                folder / f"{name}-seed{seed}",
                steps=10,
                seed=seed,
                max_target_length=30,
                **SMALL,
                **idea,
            )
    return folder


def test_seeds_form_groups_with_a_mean_and_a_spread(runs):
    found = compare(sorted(runs.iterdir(), key=lambda path: path.name[-1]))
    assert {name: len(group["runs"]) for name, group in found.groups.items()} == {
        "usual": 3,
        "gelu": 2,
        "near": 2,
        "$slow": 2,
    }
    best = [
        min(row.get("valid_loss", 99) for row in ModelFolder(path).metrics())
        for path in runs.glob("usual*")
    ]
    mean, spread = np.mean(best), np.std(best, ddof=1)
    assert (
        found.groups["usual"]["valid_loss"],
        found.groups["usual"]["valid_loss_spread"],
    ) == pytest.approx((mean, spread))
    assert f"{mean:.3f} ± {spread:.3f}" in str(found) and "BLEU" not in str(found)
    assert all(path.name in str(found) for path in runs.iterdir())


def test_each_folder_is_scored_with_the_build_that_fits(runs, corpus):
    folders = [runs / "usual-seed0", runs / "gelu-seed0", runs / "near-seed1", TOY]
    found = compare(folders, corpus, beam=1, build=[lambda a: own.nearby(a), lambda a: own.gelu(a)])
    for run, folder, build in zip(
        found.runs, folders, [None, own.gelu, own.nearby, None], strict=True
    ):
        assert (
            run["bleu"] == evaluate(Translator.load(folder, build=build), corpus.valid, beam=1).bleu
        )
    assert found.runs[-1]["bleu"] > 90 and "signature" in str(found)
    with pytest.raises(InputError, match="gelu.*build="):
        compare(folders, corpus)


def test_a_single_file_is_scored_whole_unless_the_runs_learnt_from_it(corpus, tmp_path):
    write_pairs(tmp_path / "seen", corpus.train), write_pairs(tmp_path / "unseen", corpus.valid)
    model = train(
        seen := load_corpus(tmp_path / "seen"),
        tmp_path / "run",
        init_from=TOY,
        steps=2,
        lr=0.03,
        warmup=1,
    )
    scored = []
    with mock.patch(
        "annotated_transformer.tasks.comparison.evaluate",
        lambda _, pairs, beam: scored.append(set(pairs)) or evaluate(model, pairs),
    ):
        (
            compare([tmp_path / "run"], tmp_path / "seen"),
            compare([tmp_path / "run"], tmp_path / "unseen"),
        )
    assert scored == [set(seen.valid), set(corpus.valid)]


def test_the_plot_shows_each_curve_and_keeps_names_as_text(runs, tmp_path):
    found = compare([runs / "$slow$-seed0", runs / "usual-seed0", runs / "usual-seed1"])
    curves = [
        list(line.get_ydata()) for line in found.plot().axes[0].lines if len(line.get_ydata())
    ]
    assert curves == [list(run["curve"].values()) for run in found.runs]
    found.plot().savefig(tmp_path / "plot.svg")
    assert (tmp_path / "plot.svg").read_text("utf-8").count("$slow$-seed0") == 2


def test_one_seed_twice_is_two_ideas_and_other_tokens_are_pointed_out(
    runs, corpus, tmp_path, capsys
):
    train(corpus, tmp_path / "again", steps=10, seed=0, max_target_length=30, **SMALL)
    assert (
        len(compare([runs / "usual-seed0", tmp_path / "again", runs / "usual-seed0"]).groups) == 2
    )
    assert "do not compare" not in capsys.readouterr().err
    train(corpus, tmp_path / "letters", steps=1, tokenizer="char", **SMALL)
    compare([runs / "usual-seed0", tmp_path / "letters"])
    assert "do not compare" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("folders", "cause"),
    [([], "nothing to compare"), (["missing"], "config.json"), ([TOY], "no validation")],
)
def test_what_is_no_run_is_named(folders, cause):
    with pytest.raises(InputError, match=cause):
        compare(folders)
