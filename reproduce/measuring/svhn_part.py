"""Table 5's methods and three simple models, on fewer images than the real set has. This is not Table 5.

python -m reproduce.measuring.svhn_part FOLDER
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from bcde_tf import ImageTask, files
from bcde_tf.cli.errors import run_command
from reproduce.markdown import markdown_grid
from reproduce.measuring.ridge import CorrelatedRidge, flat
from reproduce.paper.cells import BCDE_METHODS, LABELS, TABLES, Cell
from reproduce.running import machine
from reproduce.running.records import Record, Run
from reproduce.running.train import load_data, train

FORMAT_VERSION = 1
FILE = "svhn_part.json"
PAIRS, SEEDS = 1000, (0, 1)
SIMPLE = {
    "marginal": "Ignoring x, independent pixels",
    "linear": "Linear, independent pixels",
    "correlated": "Linear, correlated pixels",
}


def pixel_loss(y: np.ndarray, location: np.ndarray, scale: np.ndarray) -> float:
    """-ln p of a row under the paper's likelihood, whose outermost bins take the tails."""
    lower = np.where(y > 0, (y - 0.5 - location) / scale, -np.inf)
    upper = np.where(y < 255, (y + 0.5 - location) / scale, np.inf)
    log_mass = scipy.special.log_expit(upper) + scipy.special.log_expit(-lower) + np.log(-np.expm1(lower - upper))
    return -float(log_mass.sum(1).mean())


def simple_losses(data: ImageTask, seed: int) -> dict[str, float]:
    """Test losses. The ridge penalty is chosen by leaving out one pair at a time, and the spreads on validation."""
    assert data.test is not None
    ridge = CorrelatedRidge(data, seed)
    every_y = np.concatenate([flat(rows) for rows in data.training_rows("y")])
    x_val, y_val, x_test, y_test = map(flat, (*data.validation, *data.test))
    losses = {}
    for name, centre in (("marginal", lambda rows: every_y.mean(0)), ("linear", ridge.predict)):
        location = centre(x_val)
        spread = abs(y_val - location).mean(0) + 0.1
        best = scipy.optimize.minimize_scalar(
            lambda factor, at=location, by=spread: pixel_loss(y_val, at, factor * by), bounds=(0.2, 2)
        )
        losses[name] = pixel_loss(y_test, centre(x_test), best.x * spread)
    return losses | {"correlated": ridge.loss(*data.test)}


def measure(folder: Path, root: Path) -> dict[str, Any]:
    """Train what `root` lacks."""
    records, simple = [], []
    for seed in SEEDS:
        for method in BCDE_METHODS:
            train(run := Run(root, "fast", Cell("svhn", "td", PAIRS, method), seed), folder, any_images=True)
            records.append(Record.read(run.record_file))
        simple.append(simple_losses(data := load_data(run.settings, seed, folder), seed))
    assert data.test is not None
    sizes = len(data.x) + len(data.x_unlabeled), len(data.validation[0]), len(data.test[0])
    return {
        "format_version": FORMAT_VERSION,
        "images": dict(zip(("training", "validation", "test"), sizes, strict=True)),
        "simple": simple,
        "provenance": machine.provenance(),
        "runs": [vars(record) for record in records],
    }


def as_markdown(measured: dict[str, Any]) -> str:
    lines = [["Model", *(f"Seed {seed}" for seed in SEEDS), "Mean", "The paper's, all of SVHN with 5,000 pairs"]]
    losses = {m: [r["test_loss"] for r in measured["runs"] if r["settings"]["method"] == m] for m in BCDE_METHODS}
    for name, each in (losses | {name: [seed[name] for seed in measured["simple"]] for name in SIMPLE}).items():
        published = TABLES["table5"].published.get((name, "5000"), "").replace("±", " ± ")
        lines.append([(LABELS | SIMPLE)[name], *(f"{loss:.0f}" for loss in (*each, np.mean(each))), published])
    return markdown_grid(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=files.as_path, help="with some of SVHN's images, in its two .mat files")
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"))
    arguments = parser.parse_args()
    measured = measure(arguments.folder, arguments.runs / "svhn_part")
    files.write_text(arguments.runs / FILE, json.dumps(measured) + "\n")
    print(as_markdown(measured))


if __name__ == "__main__":
    sys.exit(run_command(main))
