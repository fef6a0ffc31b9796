"""Score a published model on the test pairs, compare that with its record, and draw its completions."""

import argparse
import sys
from pathlib import Path

import bcde_tf
from bcde_tf import devices, files
from bcde_tf.cli.errors import run_command
from bcde_tf.runtime import start_tensorflow
from reproduce.paper.cells import TABLES
from reproduce.running.records import PUBLISHED, Record, Run
from reproduce.running.train import load_data, score

CELL = TABLES["table2"].cells["hybrid_factored", "5000"]
RUNS = {"fast": Run(PUBLISHED, "fast", CELL, seed=2), "best": Run(PUBLISHED, "best", CELL, seed=0)}
TOLERANCE = 0.02
"""Nats. The bound is an estimate, whose noise may differ between devices and releases."""


def verify(run: Run, picture: Path) -> None:
    record, data = Record.read(run.record_file), load_data(run.settings, run.seed, None)
    start_tensorflow()
    devices.announce()
    model = bcde_tf.load_model(run.model_file)
    loss = score(model, data, run)
    print(f"{run.cell.name}, recipe {run.recipe}, seed {run.seed}")
    print(f"Test loss: {loss:.3f} nats here, and {record.test_loss:.3f} in its record.")
    picture.parent.mkdir(parents=True, exist_ok=True)
    bcde_tf.plot_completions(model, data, picture)
    print(f"Wrote {picture}")
    if not abs(loss - record.test_loss) <= TOLERANCE:
        raise ValueError(f"the model's loss and its record differ by more than {TOLERANCE} nats")
    print(f"They agree within {TOLERANCE} nats.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"), help="gets verify.png")
    parser.add_argument("--recipe", choices=RUNS, default="fast", help="those that have a published model")
    arguments = parser.parse_args()
    verify(RUNS[arguments.recipe], arguments.runs / "verify.png")


if __name__ == "__main__":
    sys.exit(run_command(main))
