"""Text as people paste it: several sentences, odd characters, addresses and emoji."""

import shutil

import pytest
import sacrebleu
from helpers import ROOT, SMALL, TOY
from hypothesis import given
from hypothesis import strategies as st

from annotated_transformer import Translator, load_corpus, make_job, train
from annotated_transformer.data.text import language_code
from annotated_transformer.data.tokenizers import WordTokenizer
from annotated_transformer.text.protected import clean_around_spans, masked
from annotated_transformer.text.sentences import sentences
from annotated_transformer.text.typography import plain, visible
from annotated_transformer.translation.scoring import score
from annotated_transformer.translation.settings import TextSettings

ALL_ON = TextSettings(plain_typography=True, split_sentences=True, protect=True, placeholders=True)
TWO = "Den Hund ruft die Katze an.", "Der Koch sieht das Kind im Garten."
TRICKY = st.lists(
    st.sampled_from(
        [*"aZä1 .!?,\"'„“»«()@/:-X。好😊\u200d\u00ad\ufe0fßİ", "www.", "z. B. ", "a.de", "im 3. "]
    )
).map("".join)
ADDRESSES = [
    "https://Example.org/a_(b)?x=1&y=%20#Top", "www.müller-bau.de", "anna.O'Neil+tag@firma.berlin",
    "example.com/Pfad", "ftp://10.0.0.1:21/a.txt", "t.co/Ab3", "example.com", "Amazon.DE", "firma.berlin", "192.168.0.1", "example.fr?id=5", "Bericht_2.pdf", "https://zh.example.org/wiki/北京",
]  # fmt: skip
EMOJI = ["😊", "👍🏽", "👨‍👩‍👧", "🇩🇪", "❤️", "1️⃣", "🎉 🎉🎉", "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", ":-)"]  # fmt: skip


@pytest.fixture
def careful(toy):
    return Translator(toy.model, toy.tokenizer, ALL_ON)


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", ["Dr. Weber kommt am 3. Mai.", "Sie bleibt z. B. eine Woche."]),
        ("german", ["dr. weber kommt am 3. mai.", "sie bleibt z. b. eine woche.", "gut?", "ja"]),
        ("DE", ["Sie wohnt im 3. Stock.", "Er ist 45.", "Das ist ihr 21. Versuch."]),
        ("de", ['"Wirklich?", fragte sie.', "Geh auf www.Example.De/?A=1.", "Dort steht es."]),
        (
            "de",
            [
                "Ich bin in Berlin.",
                "kommst du mit?",
                "Danke dir 😊",
                "Bis morgen.",
                "20 Leute warten.",
            ],
        ),
        (
            "de",
            [
                "Nimm ca. zehn bzw. elf, evtl. mehr, inkl. der alten usw. mit, d. h. max. 20, laut Kap. 3 oder Abs. 2, ab Sept. 2020."
            ],
        ),
        ("korean", ["안녕하세요.", "반갑습니다."]),
        ("source", ["One.", "Two!"]),
    ],
)
def test_sentences_are_found(language, expected):
    assert sentences(" ".join(expected), language) == expected


@given(TRICKY, st.sampled_from(["de", "zh", "und"]))
def test_splitting_loses_nothing(text, language):
    assert "".join(sentences(text, language)).replace(" ", "") == text.replace(" ", "")


def test_a_line_is_translated_as_its_sentences_are(careful):
    alone, line = " ".join(careful.translate(TWO)), " ".join(TWO)
    assert careful.translate([line, "", line]) == [alone, "", alone]
    assert careful.translate([line], split_sentences=False) != [alone]


def test_chinese_sentences_are_split_and_joined_without_spaces(toy):
    assert sentences("你好。我很好！", "cmn") == ["你好。", "我很好！"]
    into_chinese = Translator(
        toy.model, toy.tokenizer, TextSettings(tgt="zho", split_sentences=True)
    )
    assert into_chinese.translate([" ".join(TWO)]) == ["".join(toy.translate(TWO))]


@pytest.mark.parametrize(
    ("source", "target", "split", "protect"),
    [
        ("Das ist Satz {}.", "This is sentence {}.", True, True),
        ("这是第{}句。", "This is sentence {}.", True, True),
        ("Das ist Satz {}. Er ist kurz.", "This is sentence {}. It is short.", False, True),
        ("MKTAYIAKQR{}QISFVKSHFSRQ", "CC(=O)O.Cl{}", False, False),
        ("M K T A Y {} I A K", "C C . C l {}", False, False),
        ("CC(=O)Oc1ccccc1.Cl{}", "MKT{}", False, False),
        ("Gast {} mag gern 🍕.", "Guest {} likes pizza.", True, False),
    ],
)
def test_the_corpus_decides_what_a_new_model_does(source, target, split, protect):
    pairs = [(source.format(i), target.format(i)) for i in range(30)]
    text = make_job(pairs, steps=1, **SMALL).description.text
    assert (text.plain_typography, text.split_sentences, text.protect) == (True, split, protect)
    text = make_job(
        pairs, steps=1, split_sentences=not split, protect=not protect, **SMALL
    ).description.text
    assert (text.split_sentences, text.protect) == (not split, not protect)


@pytest.mark.parametrize(
    "folder", [TOY, *(ROOT / "tests" / "formats" / f for f in ("1", "2/translator"))]
)
def test_a_released_folder_keeps_its_normalization_also_when_fine_tuned(folder, corpus, tmp_path):
    old = Translator.load(shutil.copytree(folder, tmp_path / "old"))
    for model in old, train(corpus, tmp_path / "new", init_from=tmp_path / "old", steps=1):
        assert not (model.text.plain_typography or model.text.split_sentences or model.text.protect)
        assert model.encode(["Hu\u00adnd"]) != model.encode(["Hund"])


def test_a_new_folder_remembers_its_normalization(corpus, tmp_path):
    train(corpus, tmp_path, steps=1, **SMALL)
    loaded = Translator.load(tmp_path)
    assert loaded.text.split_sentences and loaded.encode(["„Hu\u00adnd“"]) == loaded.encode(
        ['"Hund"']
    )


@pytest.mark.parametrize("unseen", "\u00ad\u200b\u2060\ufeff\u200e\u202c\u200c\u200d\u034f\x00\x7f")
def test_an_invisible_character_changes_nothing(careful, unseen):
    assert careful.encode([f"Die Ko{unseen}\u0308ni{unseen}gin{unseen}."]) == careful.encode(
        ["Die Königin."]
    )


@pytest.mark.parametrize("form", ["„{}“", "»{}«", "«{}»", "« {} »", "“{}”", "«\u202f{}\u202f»"])
def test_quotes_are_read_as_straight_ones(form):
    assert plain(f"{form.format('Wie geht’s')}, fragte er.") == '"Wie geht\'s", fragte er.'


@pytest.mark.parametrize("text", ["می\u200cخواهم", "क्\u200dष", "葛\U000e0100", *EMOJI])
def test_joiners_and_selectors_that_matter_stay(text):
    assert plain(f"a {text} b") == f"a {text} b"


@given(TRICKY)
def test_dropping_the_invisible_twice_is_as_once(text):
    assert visible(visible(text)) == visible(text)


def test_training_cleans_sources_as_translating_does_and_keeps_the_targets_quotes():
    pairs = [("„Sehr gu\u00adt“", "«Bi\u200ben»")]
    job = make_job(load_corpus(pairs, valid=pairs), steps=1, **SMALL)
    assert [job.description.tokenizer.decode(ids) for ids in job.train.examples[0]] == [
        '"Sehr gut"',
        "«Bien»",
    ]


@pytest.mark.filterwarnings("ignore:Text")
@pytest.mark.parametrize("kept", [*ADDRESSES, *EMOJI])
def test_addresses_and_emoji_arrive_even_if_the_model_cannot_copy(careful, kept):
    forms = [
        "{}",
        "Der Hund sieht {}.",
        "{} Der Hund schläft.",
        "Der Hund ({}) schläft.",
        "Er schläft {}",
    ]
    for line in careful.translate([form.format(kept) for form in forms]):
        assert line.count(kept) == 1


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize(
    "form", ["Siehe {}.", 'Siehe "{}", bitte!', "Siehe ({})?", "Siehe...{}...und", "请看 {}。"]
)
def test_an_address_is_taken_without_the_marks_around_it(address, form):
    assert masked(form.format(address)).text == form.format("X1")


@pytest.mark.parametrize(
    "text",
    [
        "Das ist z.B. gut, d.h. neu.",
        "Hallo.Wie?",
        "Na...gut",
        "bis morgen.bis dann",
        "ca.zehn, 1000",
        "Die 20-jährige kaufte 1999 für 1299 Euro 35 Liter, 20 % mehr als in den 1980ern.",
        "Die Lehrer*innen kamen am 3. Mai um 8 Uhr.",
    ],
)
def test_ordinary_dots_and_numbers_are_left_to_the_model(text):
    assert masked(text).text == text


def test_the_texts_own_placeholder_is_kept_and_each_comes_back_once():
    sentence = masked("Der X7 steht auf aa.de und bb.de")
    assert sentence.text == "Der X1 steht auf X2 und X3"
    assert sentence.restore("x3 has the X1, X2s X2") == "bb.de has the X7, aa.de s"
    assert sentence.restore("X1 is on X22 and X3") == "X7 is on aa.de and bb.de"


def test_tags_and_placeholders_keep_their_order_whatever_the_model_does():
    sentence = masked("Nun hat %s <b>sehr</b> oft %d mal geklickt.")
    assert (
        sentence.restore("X4 has X3 very X2 often X1 times.")
        == "%s has <b>very</b> often %d times."
    )
    assert sentence.restore("X4 has X1 very") == "%s has <b>very</b> %d"


@pytest.mark.parametrize(
    "line",
    ["-", "§ 12", "€", "  * * *", "12.30", "|---|---|", "<br/>", "{name}", "\t3.  ", "„…“", "5 mW"],
)
def test_a_line_with_no_word_comes_back_as_it_is(careful, line):
    assert careful.translate([line]) == [line] == [careful.translate([line], n_best=2)[0][0].text]


@pytest.mark.parametrize(
    "form",
    [
        "- {}", "## {}", "## {} ##", "\t\t{}", "  > > {}  ", "12. {}", "2.1. {}", "b) {}", "• {}", "- [x] {}",
        "**{}**", "_{}_", '<p class="a">{}</p>', "1. <li><b>{}</b></li>", "| {} |", "// {}",
    ],
)  # fmt: skip
def test_the_marks_at_a_lines_edges_stay(careful, form):
    [alone] = careful.translate(TWO[:1])
    assert careful.translate([form.format(TWO[0])]) == [form.format(alone)]
    framed, bare = careful.score([form.format(TWO[0]), TWO[0]], [form.format(alone), alone])
    assert framed.score == pytest.approx(bare.score, abs=1e-4)


KEPT = [
    "24.03.2027", "2026-11-05", "3/4/25", "14:35", "8.30", "14:35:07", "v2.10.3", "3.11", "AB-1234", "A4", "0x1F",
    "DE89 3704 0044 0532 0130 00", "GB29 NWBK 6016 1331 9268 19", "+49 (0)30 1234-567", "(030) 123456",
    "0170\u00a01234567", "030 / 123 45", "10115", "1299 €", "-3", "&", "H&M", "$5", "5 mW", "12 km/h", "21 °C", "§ 12", "€", "→",
    "iPhone", "{name}", "{{ user.name }}", "${HOME}", "%d", "%1$s", "%(count)d", "%.2f", "@anna", "my_file",
    '`print( „a“ ,  b)`', "``a ` b``", "&amp;", '<img alt="Ein Hund. Ja" src="a.png"/>',
]  # fmt: skip


@pytest.mark.parametrize("kept", KEPT)
def test_what_is_not_words_never_meets_the_model(kept):
    for form in "Er sah {} und ging.", "Er sah {}, und ging.", "Er sah {}.":
        sentence = masked(clean_around_spans(text := form.format(kept), plain))
        assert sentence.text == form.format("X1") and sentence.restore(sentence.text) == text
        assert sentences(text, "de") == [text]


@pytest.mark.filterwarnings("ignore:Text")
def test_it_arrives_even_if_the_model_cannot_copy(careful):
    lines = careful.translate([f"Der Hund sieht {kept} im Garten." for kept in KEPT])
    assert [kept for kept, line in zip(KEPT, lines, strict=True) if line.count(kept) != 1] == []


def test_a_lost_number_is_told_with_its_line(careful):
    told = []
    careful.translate([TWO[0], "Der Hund sieht 12 Katzen."], on_warning=lambda *a: told.append(a))
    assert [(index, message[-5:]) for index, message in told] == [(1, ": 12.")]
    sentence = masked("Es sind 1299 Euro, 2 und 2 am 14.03.2020.")
    assert sentence.lost("It's 1,299 euros, 2 and 2 on X1.") == []
    assert sentence.lost("It's 1,29 euros and 2 on X1.") == ["1299", "2"]
    assert sentence.lost("It's 1299 euros, 2 and 2.") == ["14.03.2020"]


def test_capitals_are_read_as_ordinary_spelling():
    lines = ["Der Zug ist pünktlich.", "Ich weiß, dass Tom in den USA wohnt.", "Wo ist die Straße?"]
    bundled = Translator.load()
    assert bundled.translate([line.upper() for line in lines]) == bundled.translate(lines)


@given(TRICKY)
def test_a_perfect_copier_gives_the_text_back(text):
    sentence = masked(plain(text))
    assert sentence.restore(sentence.text).replace(" ", "") == plain(text).replace(" ", "")


def test_a_corpus_full_of_addresses_teaches_the_placeholders():
    pairs = [(f"Geh bitte auf www.a{i}.de!", f"Please visit www.a{i}.de!") for i in range(30)]
    job = make_job(pairs, steps=1, **SMALL)
    assert [job.description.tokenizer.decode(ids) for ids in job.train.examples[0]] == [
        "Geh bitte auf X1!",
        "Please visit X1!",
    ]


@pytest.mark.parametrize(
    ("names", "text", "tokenize"),
    [
        (
            "zh chinese Chinese ZH zh_CN zh-Hant zho zho_Hans cmn chi cn 中文 yue",
            "我今天很高兴见到你。",
            "zh",
        ),
        ("ja japanese JA jpn ja_JP jp", "今日は会えてうれしいです。", "char"),
        ("ko korean kor ko-KR", "오늘 만나서 반갑습니다.", "char"),
        ("thai km target tgt", "ยินดีที่ได้รู้จัก", "char"),
        ("en English eng target smiles", "I am glad to see you today.", "13a"),
    ],
)
def test_every_name_of_a_language_selects_its_bleu(names, text, tokenize):
    expected = sacrebleu.corpus_bleu([text[:-2]], [[text]], tokenize=tokenize).score
    for name in names.split():
        found = score([text[:-2]], [text], language=name)
        assert found.bleu == expected > 50 and f"tok:{tokenize}|" in found.signature


@given(st.text(max_size=12))
def test_any_column_name_resolves_to_some_code(name):
    assert language_code(name).replace("-", "").isalnum()


def test_spacy_knows_a_language_by_any_name_and_an_old_word_list_splits_as_it_did():
    text, words = "I don't", [" I", " do", "n't"]
    assert all(
        WordTokenizer.split(text, name) == words for name in ("en", "English", "en_GB", "eng")
    )
    new = WordTokenizer(WordTokenizer.learn({"english": [text]}, 99).saved)
    assert [new.pieces[i] for i in new.encode([text], "english")[0]] == words
    old = WordTokenizer(b'[" I", " don\'t"]')
    assert old.encode([text], "english") == [[4, 5]]
    assert (
        WordTokenizer.split("안녕 친구!", "korean")
        == WordTokenizer.split("안녕 친구!", "ko")
        == [" 안녕", " 친구", "!"]
    )
