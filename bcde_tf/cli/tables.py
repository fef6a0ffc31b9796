"""The subcommands on tables. Each finds what is wrong with its input before TensorFlow loads."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bcde_tf import checks
from bcde_tf.cli import inputs
from bcde_tf.data import tables
from bcde_tf.data.names import find
from bcde_tf.data.problem import coding_from_json
from bcde_tf.data.tables.schema import Schema
from bcde_tf.models.summaries import check_levels

Result = dict[str, Any]


def training_rows(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `DensityEstimator.fit`, and its kinds."""
    path = Path(arguments.data)
    frame = tables.read(path)
    if not arguments.target:
        raise ValueError(f"a table needs --target, with the columns to predict; {path} has {', '.join(frame)[:500]}")
    targets, ignored = (_named(given, frame, path) for given in (arguments.target, arguments.ignore))
    if both := set(targets) & set(ignored):
        raise ValueError(f"{min(both)!r} is both a target and ignored")
    if wrong := [given for given in arguments.kind if "=" not in given]:
        raise ValueError(f"--kind takes NAME=KIND, not {wrong[0]!r}")
    frame = frame.drop(columns=ignored)
    tables.check_decimal_marks(frame)
    kinds = dict(given.rsplit("=", 1) for given in arguments.kind)
    find(list(kinds), list(frame), path)
    return {"x": frame.drop(columns=targets), "y": frame[targets], "kinds": kinds or None}


def evaluate(arguments: Namespace) -> Result:
    frame, _ = _read(arguments, "xy")
    estimator = inputs.load(arguments.model)
    from bcde_tf.estimator import evaluation

    samples = 1000 if arguments.importance_samples is None else arguments.importance_samples
    result, curves = evaluation.evaluate(estimator, frame, frame, samples, arguments.seed)
    if arguments.plot:
        evaluation.plot_calibration(curves, arguments.plot)
    return result


def predict(arguments: Namespace) -> Result:
    out, levels = arguments.out or Path("predictions.csv"), check_levels(arguments.quantiles)
    tables.check_output(out, Path(arguments.data))
    frame, y = _read(arguments, "x")
    summary = inputs.load(arguments.model).summary(frame, levels, seed=arguments.seed)
    rounded = {name: summary[name].map(lambda v: float(f"{v:.10g}")) for name in summary.select_dtypes(float)}
    tables.write(_beside(frame, summary.assign(**rounded), y), out)
    return {"predictions": str(out), "rows": len(frame)}


def sample(arguments: Namespace) -> Result:
    out, count = arguments.out or Path("samples.csv"), checks.integer("--samples", arguments.samples)
    tables.check_output(out, Path(arguments.data))
    frame, y = _read(arguments, "x")
    draws = inputs.load(arguments.model).sample(frame, count, seed=arguments.seed).reshape(count, len(frame), -1)
    drawn = pd.DataFrame(draws.swapaxes(0, 1).reshape(count * len(frame), -1), columns=y.names).infer_objects()
    drawn = drawn.astype({column.name: np.int64 for column in y.columns if column.kind == "whole"})
    drawn.insert(0, _unused("sample", y.names), np.tile(np.arange(1, count + 1), len(frame)))
    tables.write(_beside(frame.loc[frame.index.repeat(count)].reset_index(drop=True), drawn, y), out)
    return {"samples": str(out), "rows": len(drawn)}


def _named(given: list[str], frame: pd.DataFrame, path: Path) -> list[str]:
    """Commas separate names, unless a column has that very name."""
    words = [word for each in given for word in ([each] if each in frame else each.split(",")) if word]
    return list(dict.fromkeys(find(words, list(frame), path)))


def _read(arguments: Namespace, needed: str) -> tuple[pd.DataFrame, Schema]:
    path, notes = Path(arguments.data), inputs.notes(arguments.model)
    x, y = (coding_from_json(notes[side]) if side in notes else None for side in "xy")
    if not (isinstance(x, Schema) and isinstance(y, Schema)):
        raise ValueError(f"{arguments.model} was not fitted to a table, so it cannot read {path}")
    frame = tables.read(path)
    tables.check_decimal_marks(frame[find(x.names + y.names * ("y" in needed), list(frame), path)])
    return frame, y


def _beside(frame: pd.DataFrame, new: pd.DataFrame, y: Schema) -> pd.DataFrame:
    """An input column that has the name of a new one becomes NAME_observed, or goes if it is an empty target."""
    frame = frame.drop(columns=[name for name in y.names if name in frame and frame[name].isna().all()])
    renamed = {name: _unused(f"{name}_observed", [*frame, *new]) for name in frame if name in new}
    return pd.concat([frame.rename(columns=renamed), new], axis=1)


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
