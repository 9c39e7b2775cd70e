"""Train with DeepSpeed: torchrun --nproc_per_node 2 examples/train_deepspeed.py --out runs/ds"""

import json
import math
import os
from datetime import timedelta
from pathlib import Path

import deepspeed
import torch
import torch.distributed as dist
from common import argument_parser, has_checkpoint, prepare, run, set_learning_rate, updates
from deepspeed.utils import safe_get_full_fp32_param

from annotated_transformer import ModelFolder
from annotated_transformer.errors import notify
from annotated_transformer.runs.processes import Ranks
from annotated_transformer.runs.trainer import validation_loss
from annotated_transformer.runs.updates import WithLoss
from annotated_transformer.storage.saving import with_output


def full_weight(parameter: torch.Tensor) -> torch.Tensor:
    """The whole parameter in float32 on the CPU, gathered from the ranks if ZeRO sharded it."""
    whole = safe_get_full_fp32_param(parameter)
    return (parameter if whole is None else whole).detach().float().cpu().contiguous()


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--config", type=Path, default=Path(__file__).with_name("deepspeed.json"))
    parser.add_argument("--zero", type=int, choices=[0, 1, 2], help="overrides the config's stage")
    parser.add_argument("--bf16", action="store_true", help="keep the model itself in bfloat16")
    arguments = parser.parse_args()
    config = json.loads(arguments.config.read_text("utf-8"))
    checkpoints = arguments.out / "deepspeed"
    if arguments.zero is not None:
        config.setdefault("zero_optimization", {})["stage"] = arguments.zero
    if arguments.bf16:
        config["bf16"] = {"enabled": True}

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    deepspeed.init_distributed(timeout=timedelta(minutes=2))
    ranks = Ranks(dist.get_rank(), dist.get_world_size())
    job = ranks.from_first(lambda: prepare(arguments))
    module = WithLoss(job.model, job.loss, job.recipe.smoothing)
    engine, optimizer, _, _ = deepspeed.initialize(
        model=module, model_parameters=module.parameters(), config=config
    )
    state = {"done": 0, "best": math.inf}
    if has_checkpoint(checkpoints / "latest", arguments, ranks):
        state = engine.load_checkpoint(checkpoints)[1]["state"]
    dtype = next(job.model.parameters()).dtype
    notify(
        f"{ranks.size} ranks, ZeRO {engine.zero_optimization_stage()}, {dtype}, from step {state['done']}"
    )

    accumulate = engine.gradient_accumulation_steps()
    for step, batches, tokens in updates(job, ranks, accumulate, state["done"], engine.device):
        set_learning_rate(optimizer, job, step)
        for batch in batches:
            # DeepSpeed takes the mean over ranks and batches. We want the mean over tokens.
            engine.backward(engine(batch) * (accumulate * ranks.size / tokens))
            engine.step()  # only updates the parameters after the last batch
        if step % arguments.validate_every == 0 or step == arguments.steps:
            loss = validation_loss(job.model, job.loss, job.valid, ranks)
            notify(f"Step {step}: validation loss {loss:.4f}")
            if loss < state["best"]:
                # The float32 weights are sharded, so every rank must take part in gathering them.
                weights = {n: full_weight(p) for n, p in job.model.named_parameters()}
                if ranks.rank == 0:
                    weights = with_output(job.description.architecture, weights)
                    ModelFolder(arguments.out).write_weights(weights)
            state = {"done": step, "best": min(state["best"], loss)}
            engine.save_checkpoint(checkpoints, client_state={"state": state})


if __name__ == "__main__":
    run(main)
