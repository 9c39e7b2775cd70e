"""One declaration gives each option its keyword, its flag and its help."""

import re
from dataclasses import fields

import pytest

from annotated_transformer import Architecture, InputError, Variant, train
from annotated_transformer.cli.commands import _run
from annotated_transformer.language.codec import WindowSettings
from annotated_transformer.runs.options import Options
from annotated_transformer.translation.settings import TextSettings


def test_every_option_has_a_flag_with_its_help_in_its_group(capsys):
    assert _run(["train", "--help"]) == (0, "")
    _, *parts = re.split(r"^(\w[\w ]+):$", capsys.readouterr().out, flags=re.MULTILINE)
    sections = {
        title: "".join(text.split()) for title, text in zip(parts[::2], parts[1::2], strict=True)
    }
    assert parts[0] == "Common options" and sections[parts[0]].startswith("--data")
    for option in fields(Options):
        flag = "--pre-norm" if option.name == "norm_first" else f"--{option.name.replace('_', '-')}"
        shown = sections[option.metadata["group"]]
        assert flag in shown and "".join(option.metadata["help"].split()) in shown


def test_the_docstring_of_train_names_real_options():
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^ *- .*", train.__doc__, re.MULTILINE)))
    assert {"preset", "minutes", "lr", "layers"} <= set(listed) <= vars(Options()).keys()


@pytest.mark.parametrize("kind", [Architecture, TextSettings, WindowSettings])
def test_what_a_folder_saves_has_the_defaults_of_the_options(kind):
    defaults = vars(Options())
    shared = {field.name: field.default for field in fields(kind) if field.name in defaults}
    assert shared and shared.items() <= defaults.items()


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (Variant, {"hashes": 33}),
        (Variant, {"attention": "sparse"}),
        (Architecture, {"layers": "2", "vocab": 9}),
        (Architecture, {"dropout": 1, "vocab": 9}),
        (TextSettings, {"length_ratio": float("nan")}),
        (TextSettings, {"lowercase": "no"}),
        (WindowSettings, {"context": 0}),
    ],
)
def test_settings_refuse_a_bad_value_by_name(kind, values):
    with pytest.raises(InputError, match=f"{next(iter(values))} must be"):
        kind(**values)
