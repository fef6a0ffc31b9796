"""Time `model(x)`, the exported model and an augmented step beside their plain paths."""

import argparse
import functools
import json
import statistics
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import bcde_tf
from bcde_tf import files
from bcde_tf.runtime import start_tensorflow
from reproduce.markdown import markdown_grid
from reproduce.measuring import timed
from reproduce.running import machine

FORMAT_VERSION = 1
FILE = "benchmark-interfaces.json"
CASES = {"table": "10 → 1", "digits": "392 → 392"}
SIZES: dict[str, Any] = {"hidden_size": 128, "latent_size": 16}
ROWS = {1: {"turns": 15, "repeats": 20}, 10_000: {"turns": 3, "repeats": 1}}
STEPS, TURNS_OF_STEPS = 20, 9
Work = Callable[[], object]


def data_of(case: str) -> bcde_tf.SemiSupervisedData:
    if case == "digits":
        return bcde_tf.load_task("mnist", "td", 5000)
    x, y = (frame.to_numpy(np.float32) for frame in timed.table(11_000))
    return bcde_tf.SemiSupervisedData(x[:1000], y[:1000], x_unlabeled=x[:1000], test=(x[1000:], y[1000:]))


def in_turns(plain: Work, others: Mapping[str, Work], turns: int, repeats: int) -> dict[str, dict[str, float]]:
    """For each of the others: the plain path's milliseconds, and the median ratio to them."""

    def seconds(work: Work) -> float:
        return machine.seconds(lambda: [np.asarray(work()) for _ in range(repeats)]) / repeats

    for work in (plain, *others.values()):
        work()
    found = [(seconds(plain), {name: seconds(work) for name, work in others.items()}) for _ in range(turns)]
    plain_ms = round(1000 * statistics.median(base for base, _ in found), 3)
    ratios = {name: statistics.median(turn[name] / base for base, turn in found) for name in others}
    return {name: {"plain_ms": plain_ms, "ratio": round(ratio, 3)} for name, ratio in ratios.items()}


def predictions(model: Any, served: Any, x: np.ndarray, y: np.ndarray) -> dict[str, dict[str, float]]:
    import tensorflow as tf

    tensors = {"x": tf.constant(x, tf.float32), "y": tf.constant(y, tf.float32)}
    compare = functools.partial(in_turns, turns=ROWS[len(x)]["turns"], repeats=ROWS[len(x)]["repeats"])
    log_probs = {
        "`model(x).log_prob(y)`": lambda: model(tensors["x"]).log_prob(tensors["y"]),
        "Exported `log_prob`": lambda: served["log_prob"](**tensors)["log_prob"],
    }
    found = compare(lambda: model.log_prob(x, y), log_probs)
    found |= compare(lambda: model.mean(x), {"Exported `mean`": lambda: served["mean"](x=tensors["x"])["mean"]})
    return found | compare(
        lambda: model.sample(x), {"Exported `sample`": lambda: served["sample"](x=tensors["x"])["sample"]}
    )


def steps(data: bcde_tf.SemiSupervisedData) -> dict[str, dict[str, float]]:
    import tensorflow as tf

    def reverse_some(batch: dict[str, Any], seed: Any) -> dict[str, Any]:
        reverses = tf.random.stateless_uniform([batch["x"].shape[0], 1], seed) < 0.5
        return {name: tf.where(reverses, rows[:, ::-1], rows) for name, rows in batch.items()}

    def run(augment: Any) -> Work:
        trainer = bcde_tf.HybridTrainer(bcde_tf.BCDE.for_data(data, **SIZES), data, augment=augment, verbose=False)
        return lambda: trainer.phases[0].run(0, STEPS)

    return in_turns(run(None), {f"{STEPS} augmented hybrid steps": run(reverse_some)}, TURNS_OF_STEPS, 1)


def measure(case: str) -> dict[str, dict[str, float]]:
    tf, data = start_tensorflow(), data_of(case)
    assert data.test is not None
    model = bcde_tf.BCDE.for_data(data, **SIZES)
    found: dict[str, dict[str, float]] = {}
    with TemporaryDirectory() as folder:
        model.export(folder)
        served = tf.saved_model.load(folder)
    for rows in ROWS:
        print(f"Timing: {case}, {rows:,} rows", file=sys.stderr)
        figures = predictions(model, served.signatures, *(part[:rows] for part in data.test))
        found |= {f"{name}, {rows:,} row{'s' * (rows > 1)}": each for name, each in figures.items()}
    return found | steps(data)


def as_markdown(result: dict[str, Any]) -> str:
    lines = [["", *(f"{title}, {sizes}" for sizes in CASES.values() for title in ("Plain path", "Ratio"))]]
    for name in result["table"]:
        figures = (result[case][name] for case in CASES)
        lines.append([name, *(text for f in figures for text in (f"{f['plain_ms']:,.1f} ms", f"{f['ratio']:.2f}"))])
    about = result["provenance"]
    return f"{markdown_grid(lines)}\n{about['device']}, threads: {about['threads']}.\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"), help=f"gets {FILE}")
    path = parser.parse_args().runs / FILE
    result = {"format_version": FORMAT_VERSION, **{case: measure(case) for case in CASES}}
    result["provenance"] = machine.provenance()
    files.write_text(path, json.dumps(result, indent=1) + "\n")
    print(f"{as_markdown(result)}\nWrote {path}")


if __name__ == "__main__":
    main()
