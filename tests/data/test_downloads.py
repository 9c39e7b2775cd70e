import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from annotated_transformer import InputError, load_corpus
from annotated_transformer.data import downloads


def archive(text):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as zipped:
        for language in "de", "en":
            zipped.writestr(zipfile.ZipInfo(f"de-en/test.{language}"), text)
    return data.getvalue()


GOOD = archive("right")
with zipfile.ZipFile(data := io.BytesIO(), "w") as zipped:
    zipped.writestr("_about.txt", "Flash cards.")
    zipped.writestr("deu.txt", "".join(f"Card {n}.\tKarte {n}.\tCC-BY\n" for n in range(100)))
CARDS = data.getvalue()
ANSWERS = {  # status, body, announced length
    "good": (200, GOOD, len(GOOD)),
    "dropped": (200, GOOD[:20], len(GOOD)),
    "status": (503, b"", 0),
    "html": (200, b"<html>Sign in</html>", 20),
    "cards": (200, CARDS, len(CARDS)),
    "checksum": (200, archive("wrong"), len(GOOD)),
}


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """What a local server, standing in for iwslt14's, will answer to each request."""
    queue = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = ANSWERS[queue.pop(0)]
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/de-en.zip"
        mirrors = {url: hashlib.sha256(GOOD).hexdigest()}
        monkeypatch.setattr(downloads, "NAMED_CORPORA", {"iwslt14": [mirrors]})
        monkeypatch.setattr(downloads, "_PAUSES", (0, 0, 0))
        monkeypatch.setenv("ANNOTATED_TRANSFORMER_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield queue
        server.shutdown()


@pytest.mark.parametrize("fault", ["dropped", "status", "html", "checksum"])
def test_a_fault_is_retried_and_the_result_cached(answers, fault):
    answers += [fault, "good"]
    for _ in range(2):
        assert load_corpus("iwslt14").test == [("right", "right")]
    assert answers == []


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("dropped", "transfer failed"),
        ("status", "503"),
        ("html", "error page"),
        ("checksum", "checksum"),
    ],
)
def test_a_lasting_fault_is_explained_and_a_copy_by_hand_works(answers, tmp_path, fault, reason):
    answers += [fault] * 3
    with pytest.raises(InputError, match=reason) as error:
        load_corpus("iwslt14")
    assert not list((tmp_path / "iwslt14").iterdir())
    assert str(place := tmp_path / "iwslt14" / "de-en.zip") in str(error.value)
    place.write_bytes(GOOD)
    assert load_corpus("iwslt14").test == [("right", "right")]


def test_a_damaged_cache_is_replaced_from_the_second_place(answers, tmp_path):
    [mirrors] = downloads.NAMED_CORPORA["iwslt14"]
    [(url, checksum)] = mirrors.items()
    mirrors[url.replace("/de-en", "/second/de-en")] = checksum
    (tmp_path / "iwslt14").mkdir()
    (tmp_path / "iwslt14" / "de-en.zip").write_bytes(archive("stale"))
    answers += ["status"] * 5 + ["good"]
    assert load_corpus("iwslt14").test == [("right", "right")]


def test_the_multi30k_checksums_are_those_of_the_real_files(real_data):
    for mirrors in downloads.NAMED_CORPORA["multi30k"]:
        [(url, checksum)] = mirrors.items()
        data = (real_data / "multi30k" / url.rpartition("/")[2]).read_bytes()
        assert checksum == hashlib.sha256(data).hexdigest()


def test_tatoeba_has_no_checksum_three_splits_and_a_warning(answers, tmp_path, monkeypatch, capsys):
    [[url]] = downloads.NAMED_CORPORA["iwslt14"]
    downloads.NAMED_CORPORA["tatoeba"] = [{url: ""}]
    answers += ["html", "cards"]
    corpus, back = load_corpus("tatoeba"), load_corpus("tatoeba", "en", "de")
    assert (len(corpus.train), len(corpus.valid), len(corpus.test)) == (91, 4, 5)
    assert corpus.test[0][0].startswith("Karte") and back.test == [p[::-1] for p in corpus.test]
    assert "bundled model has seen most" in capsys.readouterr().err
    monkeypatch.chdir(tmp_path)  # where the cache has made a folder of that name
    (tmp_path / "tatoeba" / "test.csv").write_text("de,en\nJa,Yes")
    assert load_corpus("tatoeba").test == [("Ja", "Yes")]
