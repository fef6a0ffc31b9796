"""What the commands on tables share. Each finds what is wrong with its input before TensorFlow loads."""

import math
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bcde_tf.cli import inputs
from bcde_tf.data.names import find, unused
from bcde_tf.data.supports import ROUNDED
from bcde_tf.data.tables import kinds, reading, writing
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator.storage.schemas import read_schema
from bcde_tf.predictive.targets import as_integers

if TYPE_CHECKING:
    from bcde_tf.predictive.distribution import PredictiveDistribution

DIGITS = 7
"""Of the numbers that a model gives. Further ones are only rounding."""


def training_rows(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `DensityEstimator.fit`, and its kinds."""
    refuse_image_flags(arguments)
    path = Path(arguments.data)
    frame = reading.read(path, arguments.encoding)
    if not arguments.target:
        raise ValueError(f"a table needs --target, with the columns to predict; {path} has {', '.join(frame)[:500]}")
    targets, ignored = (_named(given, frame, path) for given in (arguments.target, arguments.ignore))
    roles = {
        role: find([name], list(frame), path)[0]
        for role, name in inputs.given(arguments, "group", "time", "weight").items()
    }
    if both := set(targets) & {*ignored, *roles.values()}:
        raise ValueError(f"{min(both)!r} is a target, so it cannot also be ignored or be the group, time or weight")
    given = dict(_assignment("--kind", "KIND", each) for each in arguments.kind)
    declared = dict(zip(find(list(given), list(frame), path), given.values(), strict=True))
    unused_by_x = [*ignored, *(name for role, name in roles.items() if role != "time")]
    rows = {"x": frame.drop(columns=[*targets, *unused_by_x]), "y": frame[targets]}
    for role, argument in (("time", "times"), ("weight", "sample_weight")):
        if name := roles.get(role):
            stated = kinds.Declared.parse(name, declared[name]) if name in declared else kinds.Declared()
            rows[argument] = pd.Series(kinds.quantity(frame[name], stated), frame.index, name=name)
    rows["groups"] = frame[roles["group"]] if "group" in roles else None
    return rows | {"kinds": {name: kind for name, kind in declared.items() if name not in unused_by_x} or None}


def _named(given: list[str], frame: pd.DataFrame, path: Path) -> list[str]:
    """Commas separate names, unless a column has that very name."""
    words = [word for each in given for word in ([each] if each in frame else each.split(",")) if word]
    return list(dict.fromkeys(find(words, list(frame), path)))


def _assignment(flag: str, what: str, given: str) -> tuple[str, str]:
    name, sign, value = given.rpartition("=")
    if not sign:
        raise ValueError(f"{flag} takes NAME={what}, not {given!r}")
    return name, value


def _limits(given: list[str], y: Schema) -> dict[str, tuple[str, float]]:
    """From `--above`: by the name of its new column, each target and its limit."""
    found = {}
    for name, value in (_assignment("--above", "VALUE", each) for each in given):
        (name,) = find([name], [column.name for column in y.columns if column.ordered], "the numeric targets' table")
        try:
            limit = float(value)
        except ValueError:
            limit = math.nan
        if not math.isfinite(limit):
            raise ValueError(f"--above takes a number after the name, such as {name}=2.5, not {value!r}")
        found[f"{name}_above_{value}"] = name, limit
    return found


class TableSource:
    """A `sources.Source`. Its x and its y are the whole table, from which a model takes its columns by name."""

    def __init__(self, arguments: Namespace, with_y: bool) -> None:
        refuse_image_flags(arguments)
        self._arguments, path = arguments, Path(arguments.data)
        x_schema, self.schema = _schemas(arguments.model, path)
        frame = reading.read(path, arguments.encoding)
        find([*x_schema.names, *(self.schema.names if with_y else ())], list(frame), path)
        if with_y:
            has_target = ~np.isnan(self.schema.read("y", frame).values).all(1)
            if not has_target.any():
                raise ValueError("no row has a target to score")
            frame = frame[has_target]
        self.x = self.y = frame
        self._limits = _limits(getattr(arguments, "above", []), self.schema)

    def output(self, stem: str, rows_for_each: int = 1) -> Path:
        out = self._arguments.out or Path(f"{stem}.csv")
        writing.check_output(out, Path(self._arguments.data))
        writing.check_rows(out, rows_for_each * len(self.x))
        return out

    def write_predictions(self, distribution: "PredictiveDistribution", out: Path) -> inputs.Result:
        table = distribution.summary(self._arguments.quantiles)
        for label, (name, limit) in self._limits.items():
            below = pd.DataFrame(distribution.cdf({name: limit}))[name]
            table.insert(table.shape[1] - 1, label, 1 - below, allow_duplicates=True)
        writing.write(_beside(self.x, rounded(table), self.schema), out)
        return {"rows": len(self.x), "unfamiliar_rows": int(distribution.unfamiliar.sum())}

    def write_samples(self, samples: np.ndarray, out: Path) -> inputs.Result:
        count, rows, schema = len(samples), len(self.x), self.schema
        by_row = samples.swapaxes(0, 1).reshape(rows * count, len(schema.names))
        drawn = pd.DataFrame(by_row, columns=schema.names).infer_objects()
        whole = [column.name for column in schema.columns if column.ordered and column.supports[-1].kind in ROUNDED]
        for name in whole:
            drawn[name] = as_integers(drawn[name].to_numpy(float))
        drawn.insert(0, unused("sample", schema.names), np.tile(np.arange(1, count + 1), rows))
        repeated = self.x.loc[self.x.index.repeat(count)].reset_index(drop=True)
        writing.write(_beside(repeated, drawn, schema), out)
        return {"rows": len(drawn)}

    def errors(self, model: Any) -> inputs.Result:
        from bcde_tf.estimator import evaluation  # It needs TensorFlow.

        distribution = model.predict_distribution(self.x, seed=self._arguments.seed)
        measured = evaluation.measure_all(distribution, self.y)
        if self._arguments.plot:
            evaluation.plot_calibration(self.schema, measured, self._arguments.plot)
        return {"targets": evaluation.totals(self.schema, measured)}


def refuse_image_flags(arguments: Namespace) -> None:
    inputs.refuse(arguments, (*inputs.TASK_OPTIONS, "decoder_mean"), f"is for image tasks, not for {arguments.data}")


def _schemas(model: Path, table: Path) -> tuple[Schema, Schema]:
    notes = inputs.notes(model)
    try:
        x, y = (read_schema(notes, side) if side in notes else None for side in "xy")
    except (KeyError, TypeError):
        raise ValueError(f"{model} is damaged, or from a later release: its columns cannot be read") from None
    if not (x and y and x.shape is None and y.shape is None):
        raise ValueError(f"{model} was not fitted to a table, so it cannot read {table}")
    return x, y


def rounded(new: pd.DataFrame) -> pd.DataFrame:
    """To `DIGITS` digits, or to 3 decimals if that is more."""

    def shortened(value: float) -> float:
        return round(value, 3) if abs(value) > 10 ** (DIGITS - 3) else float(f"{value:.{DIGITS}g}")

    return new.apply(lambda column: column.map(shortened) if column.dtype == float else column)


def _beside(frame: pd.DataFrame, new: pd.DataFrame, y: Schema) -> pd.DataFrame:
    """An input column that has the name of a new one becomes NAME_observed, or goes if it is an empty target."""
    frame = frame.drop(columns=[name for name in y.names if name in frame and frame[name].isna().all()])
    renamed = {name: unused(f"{name}_observed", [*frame, *new]) for name in frame if name in new}
    return pd.concat([frame.rename(columns=renamed), new], axis=1)
