"""Try a variation of a recipe. It never sees the test pairs.

python -m reproduce.tune conditional 5000 steps=3000 weight_decay=0.5
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from bcde_tf.methods import METHODS, make_trainer
from bcde_tf.runtime import start_tensorflow
from reproduce.paper import recipes
from reproduce.paper.cells import Cell
from reproduce.running import machine
from reproduce.running.train import load_data

FORMAT_VERSION = 1


def trial(recipe: str, cell: Cell, changes: dict[str, Any], log: Path, data_dir: Path | None = None) -> str:
    settings = recipes.RECIPES[recipe](cell)
    training, changes = settings["training"], dict(changes)
    if "steps" in changes:
        changes["steps_per_epoch"] = changes.pop("steps") // training["epochs"]
    settings["model"] |= {name: changes.pop(name) for name in {*settings["model"], "filters"} & changes.keys()}
    settings["test"]["rows"] = changes.pop("rows", settings["test"]["rows"])
    training |= changes | {"curve_every": None}
    data = load_data(settings, 0, data_dir)
    data.test = None
    start_tensorflow()
    trainer = make_trainer(cell.method, data, settings["model"], **training, seed=0)
    history = trainer.fit()
    loss = -float(np.mean(trainer.model.log_prob(*data.validation, 100), dtype=np.float64))
    line = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe,
        "settings": settings,
        "training_images": len(data.x) + len(data.x_unlabeled),
        "chosen_epoch": history.best_epoch,
        "validation_loss": loss,
        "curve": [round(each, 2) for each in history.history["val_loss"] if not np.isnan(each)],
        "provenance": machine.provenance() | {"seconds": round(history.seconds, 1)},
    }
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a") as file:
        print(json.dumps(line), file=file)
    return (
        f"validation loss {loss:.2f} at epoch {history.best_epoch} of {training['epochs']}, in {history.seconds:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("n_labeled", type=int)
    parser.add_argument("changes", nargs="*", metavar="NAME=VALUE", help="steps, validation rows, or any setting")
    parser.add_argument("--recipe", choices=recipes.RECIPES, default="fast")
    parser.add_argument("--task", choices=("q1", "q2", "q3"), default="q2", help="the quadrants that x has")
    parser.add_argument("--svhn", type=Path, metavar="FOLDER", help="train on these files' top halves, not on MNIST")
    parser.add_argument("--log", type=Path, default=Path("runs/tuning.jsonl"), help="gets a line for the trial")
    arguments = parser.parse_args()
    changes = {name: json.loads(value) for name, value in (change.split("=", 1) for change in arguments.changes)}
    source, task = ("svhn", "td") if arguments.svhn else ("mnist", arguments.task)
    cell = Cell(source, task, arguments.n_labeled, arguments.method)
    print(trial(arguments.recipe, cell, changes, arguments.log, arguments.svhn))
