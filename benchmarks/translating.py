"""Beam 5 on Multi30k's validation sentences: today's code, a release's, and CTranslate2.

All three use the release's bundled model in float32.
Each works in a process of its own, and they take turns. Takes Multi30k's path.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

RELEASE, ROUNDS, BEAM = "decd714", 7, 5


def ctranslate2_engine(translator, folder: Path):
    import ctranslate2
    import torch

    from annotated_transformer.translation.export import ctranslate2_tokens, export_ctranslate2

    export_ctranslate2(translator, folder)
    engine = ctranslate2.Translator(
        str(folder), compute_type="float32", intra_threads=torch.get_num_threads()
    )
    tokens = ctranslate2_tokens(translator)
    ids = {token: i for i, token in enumerate(tokens)}

    def translate(texts: list[str]) -> list[str]:
        sources = [[tokens[i] for i in source] for source in translator.encode(texts)]
        results = engine.translate_batch(
            sources, beam_size=BEAM, max_batch_size=64, max_decoding_length=128
        )
        return [translator.tokenizer.decode([ids[t] for t in r.hypotheses[0]]) for r in results]

    return translate


def serve(engine: str, code: str, release: str, data: str) -> None:
    """Translate once for each line of standard input, with the package in the folder `code`."""
    sys.path.insert(0, code)
    import annotated_transformer as package
    from annotated_transformer.translation.scoring import score

    assert Path(package.__file__).is_relative_to(code)
    translator = package.Translator.load(Path(release, "annotated_transformer", "bundled"))
    sources, references = map(list, zip(*package.load_corpus(data).valid, strict=True))

    def translate(texts: list[str]) -> list[str]:
        return translator.translate(texts, BEAM, on_warning=lambda *_: None)

    if engine == "CTranslate2":
        translate = ctranslate2_engine(translator, Path(release, "exported"))
    for _ in sys.stdin:
        start = time.perf_counter()
        lines = translate(sources)
        speed = len(lines) / (time.perf_counter() - start)
        print(json.dumps([speed, score(lines, references, lowercase=True).bleu, lines]), flush=True)


def steps_per_sentence(data: str) -> dict[str, float]:
    """How many steps our search takes, and how many any search needs to generate its results."""
    from annotated_transformer import Translator, load_corpus

    translator, sentences = Translator.load(), []
    sources = translator.encode([source for source, _ in load_corpus(data).valid])
    # At each step, the source mask has a row for each sentence that is still being searched.
    translator.model.decoder.register_forward_hook(lambda _, x, __: sentences.append(len(x[2])))
    tokens = sum(map(len, translator.search(sources, BEAM)))
    totals = {"taken": sum(sentences), "needed": tokens}
    return {name: round(total / len(sources), 1) for name, total in totals.items()}


def main(data: str) -> None:
    from common import ROOT, check_out, record

    with tempfile.TemporaryDirectory() as release, ExitStack() as stack:
        check_out(RELEASE, release)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = {
            name: stack.enter_context(
                subprocess.Popen([sys.executable, __file__, name, code, release, data], **pipes)
            )
            for name, code in {"today": ROOT, RELEASE: release, "CTranslate2": ROOT}.items()
        }
        results = {name: [] for name in workers}
        for _ in range(ROUNDS + 1):  # the first warms up
            for name, worker in workers.items():
                print(file=worker.stdin, flush=True)
                results[name].append(json.loads(worker.stdout.readline()))
    rounds = {name: [round(speed, 1) for speed, _, _ in runs[1:]] for name, runs in results.items()}
    lines = {name: runs[-1][2] for name, runs in results.items()}
    record(
        "translating",
        "make bench-translating",
        release=RELEASE,
        sentences=len(lines[RELEASE]),
        rounds=rounds,
        steps=steps_per_sentence(data),
        sentences_per_second={name: statistics.median(speeds) for name, speeds in rounds.items()},
        bleu={name: round(runs[-1][1], 2) for name, runs in results.items()},
        same_as_release={name: sum(map(str.__eq__, lines[name], lines[RELEASE])) for name in lines},
    )


if __name__ == "__main__":
    (main if len(sys.argv) == 2 else serve)(*sys.argv[1:])
