"""What the commands on tables share. Each finds what is wrong with its input before TensorFlow loads."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bcde_tf.cli import inputs
from bcde_tf.data.names import find, unused
from bcde_tf.data.tables import kinds, reading, writing
from bcde_tf.data.tables.schema import Schema

DIGITS = 7
"""Of the numbers that a model gives. Further ones are only rounding."""
write = writing.write


def training_rows(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `DensityEstimator.fit`, and its kinds."""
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


def limits(given: list[str], y: Schema) -> dict[str, tuple[str, float]]:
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


def read_for_model(arguments: Namespace, needed: str) -> tuple[pd.DataFrame, Schema]:
    """The table, which must have the columns of the `needed` sides, and the schema of y."""
    path, notes = Path(arguments.data), inputs.notes(arguments.model)
    try:
        x, y = (Schema.from_json(notes[side], side) if side in notes else None for side in "xy")
    except (KeyError, TypeError):
        raise ValueError(f"{arguments.model} is damaged, or from a later release: its columns cannot be read") from None
    if not (x and y and x.shape is None and y.shape is None):
        raise ValueError(f"{arguments.model} was not fitted to a table, so it cannot read {path}")
    frame = reading.read(path, arguments.encoding)
    find(x.names + y.names * ("y" in needed), list(frame), path)
    return frame, y


def read_to_write(arguments: Namespace, usual: str, copies: int = 1) -> tuple[pd.DataFrame, Schema, Path]:
    """The same, and where to write `copies` rows for each of its rows."""
    writing.check_output(out := arguments.out or Path(usual), Path(arguments.data))
    frame, y = read_for_model(arguments, "x")
    writing.check_rows(out, copies * len(frame))
    return frame, y, out


def as_frame(values: pd.DataFrame | pd.Series) -> pd.DataFrame:
    return values.to_frame() if isinstance(values, pd.Series) else values


def rounded(new: pd.DataFrame) -> pd.DataFrame:
    """To `DIGITS` digits, or to 3 decimals if that is more."""

    def shortened(value: float) -> float:
        return round(value, 3) if abs(value) > 10 ** (DIGITS - 3) else float(f"{value:.{DIGITS}g}")

    return new.apply(lambda column: column.map(shortened) if column.dtype == float else column)


def beside(frame: pd.DataFrame, new: pd.DataFrame, y: Schema) -> pd.DataFrame:
    """An input column that has the name of a new one becomes NAME_observed, or goes if it is an empty target."""
    frame = frame.drop(columns=[name for name in y.names if name in frame and frame[name].isna().all()])
    renamed = {name: unused(f"{name}_observed", [*frame, *new]) for name in frame if name in new}
    return pd.concat([frame.rename(columns=renamed), new], axis=1)
