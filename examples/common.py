"""The code that both examples share: their arguments, their data and the model folder."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import torch

from annotated_transformer import InputError, Job, ModelFolder, load_corpus, make_job
from annotated_transformer.runs.processes import Ranks

# The script and the engine control these, so `--options` refuses them instead of ignoring them.
NOT_OPTIONS = {
    "minutes", "steps", "epochs", "accumulate", "precision", "optimizer", "weight_decay", "clip",
    "patience", "validate_every", "save_every", "save_minutes", "keep_checkpoints", "tensorboard", "average",
}  # fmt: skip


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def model_options(text: str) -> dict[str, Any]:
    options = json.loads(Path(text).read_text("utf-8") if text.endswith(".json") else text)
    if not isinstance(options, dict):
        raise argparse.ArgumentTypeError("must be a JSON object")
    if ours := sorted(options.keys() & NOT_OPTIONS):
        raise argparse.ArgumentTypeError(f"{ours[0]} is set by this script and its engine")
    return options


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--task", choices=["translate", "lm"], default="translate")
    parser.add_argument("--data", default="synthetic")
    parser.add_argument("--src", default="de")
    parser.add_argument("--tgt", default="en")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=positive, default=200, help="in total, also with --resume")
    parser.add_argument(
        "--validate-every",
        type=positive,
        default=50,
        help="steps between validations, which also save",
    )
    parser.add_argument("--resume", action="store_true")
    parser.add_argument(
        "--options",
        type=model_options,
        default={},
        help="options of `train` for the model and its data, as JSON or a .json file",
    )
    return parser


def prepare(arguments: argparse.Namespace) -> Job:
    """Build the model, its loss and its batches. Only rank 0 calls this, since it writes files."""
    data, folder = arguments.data, ModelFolder(arguments.out)
    if arguments.task == "translate":
        data = load_corpus(data, arguments.src, arguments.tgt)
    if not arguments.resume and (found := folder.files()):
        raise InputError(f"{arguments.out} already holds {found[-1]}. Choose another folder.")
    given = {"preset": "tiny", **arguments.options}
    job = make_job(
        data,
        task=arguments.task,
        tokenizer_from=arguments.out if arguments.resume else None,
        steps=arguments.steps,
        **given,
    )
    record = {"options": given, "data": job.data}
    if not arguments.resume:
        folder.write(job.description, example=record)
    elif folder.config().get("example") != record:
        raise InputError(
            f"{arguments.out} was started with different --data or --options. Use the same ones."
        )
    return job


def has_checkpoint(path: Path, arguments: argparse.Namespace, ranks: Ranks) -> bool:
    """Whether to load the engine's checkpoint. Refuses to overwrite a trained model."""
    found = ranks.gather(path.exists())
    trained = any(found) or ranks.from_first((arguments.out / "model.safetensors").exists)
    if trained and not (arguments.resume and all(found)):
        raise InputError(
            f"{arguments.out} holds a trained model. To continue, you need --resume, and {path} on "
            "every machine. Or choose another --out."
        )
    return trained


def updates(
    job: Job, ranks: Ranks, accumulate: int, done: int, device: torch.device
) -> Iterator[tuple[int, list[Any], float]]:
    """For each step after `done`, yield its number, this rank's batches and all ranks' token count."""
    size = accumulate * ranks.size
    # A step may span two epochs, so that every rank always gets `accumulate` batches.
    plans = islice((plan for epoch in count() for plan in job.train.plan(epoch)), done * size, None)
    for step in range(done + 1, job.recipe.steps + 1):
        batches = [job.train.batch(plan, device) for plan in ranks.share(list(islice(plans, size)))]
        # The seed depends on the step, so that a resumed run gets the same dropout masks.
        torch.manual_seed((job.recipe.seed + 7919 * (step * ranks.size + ranks.rank)) % 2**63)
        yield step, batches, ranks.total(sum(int(batch.ntokens) for batch in batches))[0]


def set_learning_rate(optimizer: Any, job: Job, step: int) -> None:
    for group in optimizer.param_groups:
        group["lr"] = job.recipe.rate(step, (step - 1) / job.recipe.steps)


def run(main: Callable[[], None]) -> None:
    if "RANK" not in os.environ:
        sys.exit(f"Start this with a launcher: torchrun --nproc_per_node 2 {sys.argv[0]} --help")
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    torch.distributed.destroy_process_group()
