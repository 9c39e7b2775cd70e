"""Train with Fabric: torchrun --nproc_per_node 2 examples/train_fabric.py --out runs/fabric"""

import math
import os

import torch
from common import (
    argument_parser,
    has_checkpoint,
    positive,
    prepare,
    run,
    set_learning_rate,
    updates,
)
from lightning_fabric import Fabric
from lightning_fabric.loggers import TensorBoardLogger

from annotated_transformer import ModelFolder
from annotated_transformer.errors import notify
from annotated_transformer.runs.processes import Ranks
from annotated_transformer.runs.trainer import validation_loss
from annotated_transformer.runs.updates import WithLoss
from annotated_transformer.storage.saving import with_output


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--accumulate", type=positive, default=2)
    parser.add_argument("--precision", choices=["32-true", "bf16-mixed"], default="32-true")
    arguments = parser.parse_args()
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    checkpoint = arguments.out / "fabric.ckpt"
    fabric = Fabric(
        accelerator="cuda" if torch.cuda.is_available() else "cpu",
        strategy="ddp",
        devices=devices,
        num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
        precision=arguments.precision,
        loggers=TensorBoardLogger(arguments.out, name="tensorboard", version=""),
    )
    fabric.launch()
    ranks = Ranks(fabric.global_rank, fabric.world_size)
    job = ranks.from_first(lambda: prepare(arguments))
    module = WithLoss(job.model, job.loss, job.recipe.smoothing)
    adam = torch.optim.Adam(module.parameters(), betas=(0.9, 0.98), eps=1e-9)
    module, optimizer = fabric.setup(module, adam)
    state = {"module": module, "optimizer": optimizer, "done": 0, "best": math.inf}
    if has_checkpoint(checkpoint, arguments, ranks):
        fabric.load(checkpoint, state, weights_only=True)
    notify(f"{ranks.size} ranks, {arguments.precision}, from step {state['done']}")

    for step, batches, tokens in updates(
        job, ranks, arguments.accumulate, state["done"], fabric.device
    ):
        total = 0.0
        for batch in batches:
            with fabric.no_backward_sync(module, enabled=batch is not batches[-1]):
                loss = module(batch) / tokens
                fabric.backward(loss * ranks.size)  # Fabric then divides by the number of ranks
            total += loss.item()
        fabric.clip_gradients(module, optimizer, max_norm=1.0)
        set_learning_rate(optimizer, job, step)
        optimizer.step()
        optimizer.zero_grad()
        fabric.log("train_loss", ranks.total(total)[0], step)
        if step % arguments.validate_every == 0 or step == arguments.steps:
            loss = validation_loss(job.model, job.loss, job.valid, ranks)
            fabric.log("valid_loss", loss, step)
            notify(f"Step {step}: validation loss {loss:.4f}")
            if loss < state["best"] and ranks.rank == 0:
                weights = {name: p.detach().cpu() for name, p in job.model.named_parameters()}
                weights = with_output(job.description.architecture, weights)
                ModelFolder(arguments.out).write_weights(weights)
            state |= {"done": step, "best": min(state["best"], loss)}
            fabric.save(checkpoint, state)
    fabric.logger.finalize("success")


if __name__ == "__main__":
    run(main)
