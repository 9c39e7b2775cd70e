"""The accuracy of each kind of attention on two tasks that need distant context."""

import os
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import torch
import torch.nn.functional as F
from common import record
from torch import Tensor, nn

from annotated_transformer import Variant, make_model
from annotated_transformer.runs.options import Options
from annotated_transformer.runs.updates import make_optimizers

LENGTH, VALUES, WIDTH, ROWS, STEPS, SEEDS = 1024, 8, 64, 2, 400, 2
LAYERS = 3  # the fewest in which dilated attention connects all positions
BLANK, NOT_ASKED = VALUES, -100
SIZES = {"hashes": 4, "bucket_size": 32, "segment": 64, "dilations": 3}


def examples(task: str, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """A name and a value for each position, and the answers. Each name occurs twice."""
    order = torch.rand(rows, LENGTH).argsort(dim=1)
    names = order // 2
    if task == "twin":  # one position of each pair shows a value, and the other must predict it
        labels, shown = torch.randint(VALUES, (rows, LENGTH // 2)).gather(1, names), order % 2 == 0
    else:  # a single position shows a value, and all the others must predict it
        labels, shown = torch.randint(VALUES, (rows, 1)).expand(-1, LENGTH), order == 0
    return names, labels.where(shown, BLANK), labels.where(~shown, NOT_ASKED)


class TokenClassifier(nn.Module):
    """Only an encoder, because a decoder's exact cross-attention could solve the task for it."""

    def __init__(self, attention: str) -> None:
        super().__init__()
        model = make_model(1, 1, LAYERS, WIDTH, 2 * WIDTH, 4, dropout=0.0)
        self.encoder = Variant(attention=attention, **SIZES).apply(model).encoder
        self.names, self.values = nn.Embedding(LENGTH // 2, WIDTH), nn.Embedding(VALUES + 1, WIDTH)
        self.generator = nn.Linear(WIDTH, VALUES)

    def forward(self, names: Tensor, values: Tensor) -> Tensor:
        return self.generator(self.encoder(self.names(names) + self.values(values), None))


def run(task: str, attention: str, seed: int) -> dict[str, object]:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model, recipe = (
        TokenClassifier(attention),
        Options(steps=STEPS, optimizer="muon", schedule="linear", lr=0.02, warmup=10),
    )
    optimizers = make_optimizers(model, recipe)
    for step in range(STEPS):
        names, values, answers = examples(task, ROWS)
        model.zero_grad()
        F.cross_entropy(model(names, values).mT, answers).backward()
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = recipe.rate(step + 1, step / STEPS) * group.get("share", 1)
            optimizer.step()
    torch.manual_seed(1000)
    names, values, answers = examples(task, 100)
    with torch.no_grad():
        right = model.eval()(names, values).argmax(dim=-1) == answers
    accuracy = round(right[answers != NOT_ASKED].float().mean().item(), 3)
    print(
        result := {"task": task, "attention": attention, "seed": seed, "accuracy": accuracy},
        flush=True,
    )
    return result


if __name__ == "__main__":
    cases = product(["twin", "beacon"], ["exact", "dilated", "lsh"], range(SEEDS))
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        runs = list(pool.map(run, *zip(*cases, strict=True)))
    record(
        "distant",
        "make bench-distant",
        length=LENGTH,
        values=VALUES,
        steps=STEPS,
        rows=ROWS,
        **SIZES,
        runs=runs,
    )
