"""How the time and the memory of `bcde train` grow with the size of the photos. Each call adds a line to a log."""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

import bcde_tf
from bcde_tf import files
from bcde_tf.cli.errors import run_command
from bcde_tf.methods import make_trainer
from bcde_tf.runtime import start_tensorflow
from reproduce.measuring import timed
from reproduce.running import machine

FORMAT_VERSION = 1
FILE = "scaling.jsonl"
STEPS = 30


def measure(folder: Path, size: int) -> dict[str, Any]:
    """The command's model and steps, on the task that hides the centre."""
    start_tensorflow()
    from bcde_tf.models import photos

    started = time.monotonic()
    data = bcde_tf.load_task(folder, "centre", size=size)
    method, model, training = photos.command_defaults(data, {})
    (phase,) = make_trainer(method, data, model, **training, verbose=False).phases
    phase.run(0, 1)
    ready, steps = time.monotonic(), 0
    while steps < STEPS:
        steps += len(phase.run(1 + steps, min(phase.capacity, STEPS - steps)))
    return {
        "format_version": FORMAT_VERSION,
        "size": size,
        "pairs": len(data.x),
        "seconds_to_start": round(ready - started, 1),
        "ms_a_step": round(1000 * (time.monotonic() - ready) / steps, 1),
        "peak_gb": round(timed.peak_gb(), 2),
        "provenance": machine.provenance(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=files.as_path)
    parser.add_argument("size", type=int)
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"), help=f"gets {FILE}")
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    line = json.dumps(measure(arguments.folder, arguments.size))
    with (arguments.runs / FILE).open("a", encoding="utf-8") as log:
        print(line, file=log)
    print(line)


if __name__ == "__main__":
    sys.exit(run_command(main))
