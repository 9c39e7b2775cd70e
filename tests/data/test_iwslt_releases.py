import shutil

import pytest
from helpers import write_pairs

from annotated_transformer import InputError, load_corpus


def xml(language, name):
    kind = "srcset" if language == "de" else "refset"
    talks = "".join(
        f'<doc docid="{n}">\n<title>T</title>\n<seg id="1"> {language} {name} {n} &amp; \ufeffx </seg>\n</doc>\n'
        for n in (7, 8)
    )
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<mteval>\n<{kind}>\n{talks}</{kind}>\n</mteval>\n'
    )


def talk(year, language, number):
    tags = ["<url>u</url>", "<keywords>k</keywords>", "<speaker>s</speaker>", "<talkid>1</talkid>"]
    tags += [f"<title>{language} title</title>", f"<description>{language} about</description>"]
    lines = [f" {language} line {number} {i} " for i in range(20)] + [f"<3 {language} & more"]
    if year < 17:
        return tags + lines
    credits = (
        ['<reviewer href="x">R</reviewer>', '<translator href="y">T</translator>']
        if language == "de"
        else []
    )
    return ['<doc docid="1" genre="lectures"> ', *tags, *lines, *credits, "</doc> "]


def release(tmp_path, year):
    (folder := tmp_path / "source" / "de-en").mkdir(parents=True)
    for language in "de", "en":
        lines = talk(year, language, 1) + talk(year, language, 2)
        (folder / f"train.tags.de-en.{language}").write_text("\n".join(lines) + "\n", "utf-8")
        for name in "dev2010", "tst2010", "tst2011":
            (folder / f"IWSLT{year}.TED.{name}.de-en.{language}.xml").write_text(
                xml(language, name), "utf-8"
            )
    write_pairs(folder / "train", [("monolingual", "decoy")])
    return folder


@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
@pytest.mark.parametrize(("year", "sizes"), [(14, (44, 2, 6)), (16, (42, 2, 4)), (17, (42, 2, 4))])
def test_whole_releases(tmp_path, year, sizes, packing):
    folder = release(tmp_path, year)
    corpus = load_corpus(
        shutil.make_archive(tmp_path / "packed", packing, folder.parent) if packing else folder
    )
    assert (len(corpus.train), len(corpus.valid), len(corpus.test)) == sizes
    assert all(
        a.replace("de", "en", 1) == b for a, b in [*corpus.train, *corpus.valid, *corpus.test]
    )
    assert corpus.test[-1][0] == "de tst2011 8 & x"
    assert corpus.train[0][0] == ("de title" if year == 14 else "de line 1 0")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (
            "IWSLT17.TED.tst2010.de-en.en.xml",
            lambda text: text[:150],
            r"tst2010.de-en.en.xml is cut off.*line \d",
        ),
        (
            "IWSLT17.TED.tst2010.de-en.en.xml",
            lambda text: text.replace('seg id="1"', 'seg id="2"', 1),
            "segment 1 of talk 1 where .* has segment 2 of talk 1",
        ),
        (
            "IWSLT17.TED.tst2010.de-en.en.xml",
            lambda text: text.replace("<mteval>", '<!DOCTYPE m [<!ENTITY a "b">]><mteval>'),
            "entities",
        ),
        ("train.tags.de-en.en", lambda text: text.rpartition("<url>")[0], "talk 2 has 21 and 0"),
        (
            "train.tags.de-en.en",
            lambda text: text.replace(" en line 1 3 \n", ""),
            "talk 1 has 21 and 20 lines",
        ),
    ],
)
def test_a_damaged_release_is_named(tmp_path, name, damage, message):
    path = release(tmp_path, 17) / name
    path.write_text(damage(path.read_text("utf-8")), "utf-8")
    with pytest.raises(InputError, match=message):
        load_corpus(path.parent)


def test_a_release_that_lacks_one_side_does_not_fall_back_on_other_files(tmp_path):
    folder = release(tmp_path, 17)
    (folder / "train.tags.de-en.en").unlink()
    with pytest.raises(InputError, match="no partner train.tags.de-en.en"):
        load_corpus(folder)
