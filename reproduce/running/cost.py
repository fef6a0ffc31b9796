"""The arithmetic in a run, without TensorFlow. A multiply-add is two FLOPs.

`flops.json` holds what `running.flops` counted in each architecture's graph. One that it lacks is counted and added,
and `python -m reproduce.running.cost` recounts them all.
"""

import concurrent.futures
import functools
import json
import multiprocessing
import statistics
import sys
from pathlib import Path

from bcde_tf import files
from bcde_tf.compatibility import essential
from reproduce.paper.cells import TEST_IMAGES, TRAINING_IMAGES, VALIDATION_IMAGES
from reproduce.paper.recipes import RECIPES, RunSettings, cells_of
from reproduce.running import flops
from reproduce.running.records import PUBLISHED, PUBLISHED_RECIPES, Shelf

STARTING_SECONDS = 8
FILE = Path(__file__).with_name("flops.json")


def core_seconds(settings: RunSettings) -> float:
    """The time of a run on one core, at the median pace of the published runs."""
    return STARTING_SECONDS + run_flops(settings) * _pace()


@functools.cache
def _pace() -> float:
    records = [record for recipe in PUBLISHED_RECIPES for record in Shelf(PUBLISHED / recipe).records]
    on_cpu = [record for record in records if record.provenance["device"].startswith("CPU")]
    paces = [r.provenance["seconds"] * r.provenance["threads"] / run_flops(r.settings) for r in on_cpu]
    return statistics.median(paces or [1 / 30e9])


def run_flops(settings: RunSettings) -> float:
    training, test, counts = settings["training"], settings["test"], counted(settings)
    epochs, validation_rows = training["epochs"], test["rows"] or VALIDATION_IMAGES
    test_rows = test["rows"] or TEST_IMAGES[settings["data"]["source"]]
    pretraining_steps = training.get("pretrain_epochs", 0) * training.get("pretrain_steps_per_epoch", 0)
    return float(
        epochs * training["steps_per_epoch"] * training["batch_size"] * counts["training"]
        + pretraining_steps * training["batch_size"] * counts.get("pretraining", 0)
        + epochs // training["validate_every"] * validation_rows * row_flops(settings, training["validation_samples"])
        + epochs // training["curve_every"] * (validation_rows + test_rows) * row_flops(settings, 1)
        + test_rows * row_flops(settings, test["importance_samples"])
    )


def row_flops(settings: RunSettings, samples: int) -> float:
    """The importance-weighted loss of one pair."""
    counts = counted(settings)
    return counts["encoders"] + samples * counts["decoders"]


def architecture(settings: RunSettings) -> str:
    """All that decides the FLOPs of a row. Half an image costs the same whichever half it is."""
    data, method = settings["data"], settings["method"].replace("conditional", "pretrained")
    unpaired = "tie_strength" in settings["training"] and data["n_labeled"] < TRAINING_IMAGES[data["source"]]
    options = [f"{name}={value}" for name, value in sorted(essential(settings)["model"].items())]
    return " ".join([data["source"], data["task"].replace("q2", "td"), method, f"{unpaired=}", *options])


def counted(settings: RunSettings) -> dict[str, float]:
    known, key = _known(), architecture(settings)
    if key not in known:
        print(f"Counting the arithmetic of {key}", file=sys.stderr)
        # In a child, since the process that starts runs must not hold the GPU.
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            known[key] = pool.submit(flops.of_a_row, settings).result()
        save(known)
    return known[key]


def save(known: dict[str, dict[str, float]]) -> None:
    lines = [f" {json.dumps(key)}: {json.dumps(counts)}" for key, counts in sorted(known.items())]
    files.write_text(FILE, "{\n" + ",\n".join(lines) + "\n}\n")


@functools.cache
def _known() -> dict[str, dict[str, float]]:
    return json.loads(FILE.read_bytes())


if __name__ == "__main__":
    cases = {architecture(recipe(cell)): recipe(cell) for name, recipe in RECIPES.items() for cell in cells_of(name)}
    save({key: flops.of_a_row(settings) for key, settings in cases.items()})
