"""One run of `train`, with the package that lies in a given folder. Other benchmarks start it."""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path


def run(code: str, data: str, splits: list[str], options: dict) -> dict:
    sys.path.insert(0, code)
    import annotated_transformer as package

    assert Path(package.__file__).is_relative_to(code)
    corpus = package.load_corpus(data)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        translator = package.train(corpus, folder, device="cpu", **options)
        wall, peak = (
            time.perf_counter() - start,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        )
        log = [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]
        record = json.loads(Path(folder, "config.json").read_text())["training"]
    scores = {split: package.evaluate(translator, getattr(corpus, split)) for split in splits}
    sizes = "{layers}+{decoder_layers} layers, d_model {d_model}, d_ff {d_ff}"
    return {
        "sizes": sizes.format(**record["options"]),
        "precision": record.get("precision", record["options"]["precision"]),
        "steps": log[-1]["step"],
        "seconds": round(log[-1]["seconds"], 1),
        "wall_seconds": round(wall, 1),
        "peak_mib": peak,
        "valid_loss": round(min(row["valid_loss"] for row in log if "valid_loss" in row), 4),
        "bleu": {split: round(score.bleu, 2) for split, score in scores.items()},
        "signature": next((score.signature for score in scores.values()), None),
    }


if __name__ == "__main__":
    print(json.dumps(run(*json.loads(sys.argv[1]))))
