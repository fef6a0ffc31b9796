"""Try a variation of the `fast` recipe on the 2-quadrant task. It never sees the test pairs.

python -m reproduce.tune conditional 5000 steps=3000 weight_decay=0.5
"""

import argparse
import json
from pathlib import Path

import numpy as np

from bcde_tf.methods import METHODS, make_trainer
from bcde_tf.runtime import start_tensorflow
from reproduce import machine, recipes
from reproduce.paper import Cell
from reproduce.train import load_data

FORMAT_VERSION = 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("n_labeled", type=int)
    parser.add_argument("changes", nargs="*", metavar="NAME=VALUE", help="steps, or a trainer option")
    parser.add_argument("--log", type=Path, default=Path("runs/tuning.jsonl"), help="gets a line for the trial")
    arguments = parser.parse_args()
    changes = {name: json.loads(value) for name, value in (change.split("=") for change in arguments.changes)}
    settings = recipes.fast(Cell("mnist", "q2", arguments.n_labeled, arguments.method))
    training = settings["training"]
    if "steps" in changes:
        changes["steps_per_epoch"] = changes.pop("steps") // training["epochs"]
    training |= changes | {"curve_every": None}
    data = load_data(settings, 0, None)
    data.test = None
    start_tensorflow()
    trainer = make_trainer(arguments.method, data, settings["model"], **training, seed=0)
    history = trainer.fit()
    trial = {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "chosen_epoch": history.best_epoch,
        "validation_loss": -float(np.mean(trainer.model.log_prob(*data.validation, 100), dtype=np.float64)),
        "provenance": machine.provenance() | {"seconds": round(history.seconds, 1)},
    }
    arguments.log.parent.mkdir(parents=True, exist_ok=True)
    with arguments.log.open("a") as log:
        print(json.dumps(trial), file=log)
    print(f"validation loss {trial['validation_loss']:.2f} at epoch {history.best_epoch} of {training['epochs']}")


if __name__ == "__main__":
    main()
