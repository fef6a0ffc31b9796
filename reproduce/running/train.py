"""Training one run, and writing its record."""

import argparse
import datetime
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bcde_tf import History, ImageTask, devices, files, load_task
from bcde_tf.methods import make_trainer
from bcde_tf.runtime import start_tensorflow
from reproduce.paper.cells import CELLS, TRAINING_IMAGES
from reproduce.paper.recipes import RECIPES, RunSettings
from reproduce.running import machine
from reproduce.running.records import Record, Run

if TYPE_CHECKING:
    from bcde_tf.models.conditional import ConditionalModel

CURVE_NAMES = {"val_loss": "validation", "val_loss_1": "validation_1", "test_loss_1": "test_1"}


def load_data(settings: RunSettings, seed: int, data_dir: Path | None) -> ImageTask:
    data = load_task(
        **settings["data"], seed=seed, data_dir=None if settings["data"]["source"] == "mnist" else data_dir
    )
    assert data.test is not None
    rows = slice(settings["test"]["rows"])
    data.validation, data.test = ((x[rows], y[rows]) for x, y in (data.validation, data.test))
    return data


def is_stand_in(source: str, training_images: int, accepted: bool) -> bool:
    """Whether these are not the real set's images, which is refused unless it is `accepted`."""
    stand_in = training_images != TRAINING_IMAGES[source]
    if stand_in and not accepted:
        raise ValueError(
            f"the {source} files give {training_images:,} training images, and the real set "
            f"{TRAINING_IMAGES[source]:,}: only RECIPE=smoke runs on stand-in files"
        )
    return stand_in


def score(model: "ConditionalModel", data: ImageTask, run: Run) -> float:
    """The test loss, as the run's recipe defines it."""
    assert data.test is not None
    test, jit_compile = run.settings["test"], run.settings["training"]["jit_compile"]
    log_probs = model.log_prob(*data.test, test["importance_samples"], seed=run.seed, jit_compile=jit_compile)
    return float(test["loss_offset"] - np.mean(log_probs, dtype=np.float64))


def train(run: Run, data_dir: Path | None, verbose: bool = True, any_images: bool = False) -> None:
    """Leave the run's record and model, unless both are there. Without `any_images`, only smoke takes stand-ins."""
    if run.record_file.exists() and run.model_file.exists():
        return
    settings = run.settings
    data = load_data(settings, run.seed, data_dir)
    stand_in = is_stand_in(run.cell.source, len(data.x) + len(data.x_unlabeled), any_images or run.recipe == "smoke")
    tf = start_tensorflow()
    if run.recipe == "smoke":
        # Optimising the graph would take longer than the few steps that run it.
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    provenance = machine.provenance()
    options = settings["training"] | {"seed": run.seed, "directory": run.directory, "verbose": verbose}
    trainer = make_trainer(run.cell.method, data, settings["model"], **options)
    history = trainer.fit()
    started, offset = time.monotonic(), settings["test"]["loss_offset"]
    test_loss = score(trainer.model, data, run)
    provenance["seconds"] = round(history.seconds + time.monotonic() - started, 1)
    provenance["finished"] = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    trainer.model.save(run.model_file)
    # A figure may train a recorded run again for its model. The first record stands.
    if not run.record_file.exists():
        Record(
            recipe=run.recipe,
            cell=run.cell.name,
            seed=run.seed,
            settings=settings,
            chosen_epoch=history.best_epoch,
            validation_loss=history.best_loss + offset,
            test_loss=test_loss,
            curves=_curves(history, offset),
            stand_in=stand_in,
            provenance=provenance,
        ).write(run.root / run.recipe)
    (run.directory / "checkpoint.npz").unlink(missing_ok=True)


def _curves(history: History, offset: float) -> dict[str, list[list[float]]]:
    named = history.history | {f"pretraining_{name}": values for name, values in history.pretraining.items()}
    return {
        CURVE_NAMES.get(name, name): [
            [epoch, round(value + offset * (name in CURVE_NAMES), 3)]
            for epoch, value in enumerate(values, 1)
            if not math.isnan(value)
        ]
        for name, values in named.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m reproduce.train", description="Train one run.")
    parser.add_argument("cell", choices=CELLS, metavar="CELL", help="such as mnist-q2-5000-conditional")
    parser.add_argument("--recipe", choices=RECIPES, default="paper")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"))
    parser.add_argument(
        "--data", type=files.as_path, help="the folder with SVHN or CelebA; without it they are downloaded"
    )
    arguments = parser.parse_args()
    start_tensorflow()
    devices.announce()
    train(Run(arguments.runs, arguments.recipe, CELLS[arguments.cell], arguments.seed), arguments.data)
