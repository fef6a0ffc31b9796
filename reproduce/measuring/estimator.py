"""Time the estimator beside its peers. What is compared takes turns, each time in a new process."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import bcde_tf
from bcde_tf import files
from bcde_tf.runtime import start_tensorflow
from reproduce.comparison.sets import LOW_EFFORT
from reproduce.markdown import markdown_grid
from reproduce.measuring import timed
from reproduce.running import machine

FORMAT_VERSION = 2
FILE = "benchmark-estimator.json"
TURNS, SHORT_TURNS = {"table": 2, "wide": 1}, 5
CASES = {"table": "10 → 1", "wide": "32 → 32"}
METHODS = {
    "ours": "Ours",
    "ours_low_effort": f"Ours, `effort={LOW_EFFORT}`",
    "ridge": "Ridge",
    "process": "Gaussian process",
    "forest": "Quantile forest",
}
SIZES = {"200 pairs, 10 columns": (200, 10), "2,000 pairs": (2000, 10), "100 columns": (200, 100)}


def beside_the_peers(folder: Path) -> dict[str, list[dict[str, dict[str, float]]]]:
    """For each case and turn, each method's figures."""

    def run(method: str, case: str) -> dict[str, float]:
        print(f"Timing: {case}, {method}", file=sys.stderr)
        command = [sys.executable, "-m", timed.__name__, method, case, str(folder / f"{method}-{case}.keras")]
        # With matrices this small, more BLAS threads only spin, which would count against the peers.
        return json.loads(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))

    return {case: [{method: run(method, case) for method in METHODS} for _ in range(TURNS[case])] for case in CASES}


def one_row(model: Path) -> list[dict[str, float]]:
    """Wall-clock seconds, as the user waits them."""
    timed.table(1)[0].to_csv(row := model.with_name("row.csv"), index=False)
    commands = {
        "import": ["-c", "import tensorflow, tensorflow_probability, tf_keras; tensorflow_probability.distributions"],
        "predict": ["-m", "bcde_tf", "predict", str(model), str(row), "--out", str(model.with_name("out.csv"))],
    }
    run = functools.partial(subprocess.run, check=True, capture_output=True)
    return [
        {name: machine.seconds(functools.partial(run, [sys.executable, *words])) for name, words in commands.items()}
        for _ in range(SHORT_TURNS)
    ]


def reading(path: Path) -> list[dict[str, float]]:
    from bcde_tf.data import problem
    from bcde_tf.data.tables.reading import read

    def read_and_type() -> None:
        frame = read(path)
        problem.prepare(problem.Given(frame.iloc[:, 1:], frame.iloc[:, :1]), problem.Options())

    pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 1000)).round(4)).add_prefix("c").to_csv(path, index=False)
    return [
        {"pandas": timed.seconds(lambda: pd.read_csv(path)), "ours": timed.seconds(read_and_type)}
        for _ in range(SHORT_TURNS)
    ]


def memory(model: Path) -> list[float]:
    estimator, peaks = bcde_tf.load_model(model).set_params(verbose=False), []
    for rows in (timed.ROWS, 10 * timed.ROWS):
        estimator.summary(timed.table(rows, seed=1)[0])
        peaks.append(round(timed.peak_gb(), 3))
    return peaks


def quantile_errors(model: Path, x: pd.DataFrame) -> dict[str, float]:
    """Of the 5%, 50% and 95% quantiles, in predictive deviations, against a million draws for each row."""
    estimator, levels, errors = bcde_tf.load_model(model).set_params(verbose=False), [0.05, 0.5, 0.95], []
    for i in range(len(x)):
        distribution = estimator.predict_distribution(x[i : i + 1])
        draws = distribution.sample(10**6, seed=i)
        errors.append((distribution.quantile(levels) - np.quantile(draws, levels, 0)) / draws.std(0))
    return {"typical": float(np.sqrt(np.mean(np.square(errors)))), "largest": float(np.abs(errors).max())}


def growth() -> dict[str, list[float]]:
    """Of a fit without BCDEs, with no blank in x and with 5% of them."""
    found = {}
    for name, size in SIZES.items():
        x, y = timed.table(*size)
        tables = x, x.mask(np.random.default_rng(0).random(x.shape) < 0.05)
        estimator = bcde_tf.DensityEstimator(effort=LOW_EFFORT, verbose=False)
        found[name] = [timed.seconds(functools.partial(estimator.fit, each, y)) for each in tables]
    return found


def as_markdown(result: dict[str, Any]) -> str:
    about = result["provenance"]
    return f"{_times(result)}\n{_others(result)}\n{about['device']}, threads: {about['threads']}.\n"


def _times(result: dict[str, Any]) -> str:
    lines = [["", "", "Fit on 200 pairs", "Predict 10,000 rows", "Both ÷ ours", "CRPS"]]
    for case, sizes in CASES.items():
        for method, label in METHODS.items():
            turns = [turn[method] for turn in result[case]]
            fit, predict, crps = (statistics.median(turn[key] for turn in turns) for key in ("fit", "predict", "crps"))
            ratio = statistics.median(_total(turn[method]) / _total(turn["ours"]) for turn in result[case])
            first = sizes if method == "ours" else ""
            lines.append([first, label, f"{fit:.2f} s", f"{predict:.2f} s", f"{ratio:.2g}", f"{crps:.3f}"])
    return markdown_grid(lines)


def _total(figures: dict[str, float]) -> float:
    return figures["fit"] + figures["predict"]


def _others(result: dict[str, Any]) -> str:
    lines = [["", "Measured"]]
    for title, key, ours, other in (
        ("`bcde predict` on one row, ÷ importing TensorFlow", "one_row", "predict", "import"),
        ("Reading and typing 5,000 by 1,000 cells, ÷ `read_csv`", "reading", "ours", "pandas"),
    ):
        lines.append([title, f"{statistics.median(turn[ours] / turn[other] for turn in result[key]):.2f}"])
    lines.append(["Peak memory after 10,000 and 100,000 rows", "{:.2f} and {:.2f} GB".format(*result["memory"])])
    for case, sizes in CASES.items():
        errors = "{typical:.1%} and {largest:.1%}".format(**result["quantile_errors"][case])
        lines.append([f"Error of a quantile, {sizes}: root mean square and largest", errors])
    for name, pair in result["growth"].items():
        title = f"A fit with `effort={LOW_EFFORT}`, {name}: no blanks, and 5%"
        lines.append([title, "{:.1f} and {:.1f} s".format(*pair)])
    return markdown_grid(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"), help=f"gets {FILE}")
    path = parser.parse_args().runs / FILE
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        result = {"format_version": FORMAT_VERSION, **beside_the_peers(folder := Path(scratch))}
        table, wide = folder / "ours-table.keras", folder / "ours-wide.keras"
        result["one_row"] = one_row(table)
        start_tensorflow()
        result |= {"memory": memory(table), "reading": reading(folder / "wide.csv"), "growth": growth()}
        rows = {"table": (table, timed.table(8, seed=1)[0]), "wide": (wide, timed.digits()[0][-3:])}
        result["quantile_errors"] = {case: quantile_errors(*each) for case, each in rows.items()}
        result["provenance"] = machine.provenance()
    files.write_text(path, json.dumps(result, indent=1) + "\n")
    print(f"{as_markdown(result)}\nWrote {path}")


if __name__ == "__main__":
    main()
