"""Values of the targets, with a level as its number, to and from the forms that users know."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bcde_tf import checks
from bcde_tf.data.names import unused
from bcde_tf.data.supports import ROUNDED
from bcde_tf.data.tables import cells
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.columns import Column
from bcde_tf.data.tables.schema import Schema

UNFAMILIAR = "unfamiliar"


def ruled_out(schema: Schema, values: np.ndarray, consequence: str) -> np.ndarray:
    """Where the model rules a value out, with a warning that ends in the consequence.

    A fraction of a count is refused.
    """
    if schema.block:
        _check_block(schema, values)
    found = np.zeros(values.shape, bool)
    for i, column in enumerate(schema.columns):
        found[:, i] = ~np.isnan(values[:, i]) & ~column.possible(values[:, i])
        # A level that training never saw was reported when it was read.
        if column.ordered and found[:, i].any():
            _report(column, pd.Series(values[:, i], name=column.name), found[:, i], consequence)
    return found


def possible_or_blank(schema: Schema, values: np.ndarray) -> np.ndarray:
    """Values that were computed: without their rounding errors where they should be whole, and NaN if ruled out."""
    values = values.copy()
    for i, part in enumerate(schema.parts):
        support, own = schema.supports[part.stop - 1], values[:, i]
        if support.kind in ROUNDED:
            own[:] = np.where(abs(own - np.round(own)) < 1e-4, np.round(own) + 0.0, own)
        own[~(schema.columns[i].possible(own) if schema.columns else support.contains(own))] = np.nan
    return values


def _check_block(schema: Schema, values: np.ndarray) -> None:
    kind, low, high = map(np.array, zip(*schema.supports, strict=True))
    rounded = np.isin(kind, ROUNDED)
    rule = "the model's likelihood does not have it; for any value, train with the gaussian likelihood"
    checks.require("y", values, lambda v: (v >= low) & (v <= high) & ~(rounded & (v % 1 > 0)), rule)


def _report(column: Column, values: pd.Series, is_ruled_out: np.ndarray, consequence: str) -> None:
    remedy = f"train with --kind {column.name}=real"
    fractions = values.to_numpy() % 1 > 0
    if column.supports[-1].kind in ROUNDED and fractions.any():
        cells.refuse(values, fractions, f"the model takes it for whole numbers; to allow any value, {remedy}")
    cells.warn(
        f"column {column.name!r} has {values[is_ruled_out].iloc[0]:g}, which its kind ({column.kind}) rules out, "
        f"so it {consequence}. To allow it, {remedy}"
    )


def with_all_names(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """A target that the frame lacks is blank."""
    present = {str(name).strip().casefold() for name in frame}
    missing = [name for name in names if name.strip().casefold() not in present]
    if len(missing) == len(names):
        raise ValueError(f"none of the columns {list(frame)[:10]} is a target: those are {list(names)[:10]}")
    return frame.reindex(columns=[*frame, *missing]) if missing else frame


def categories(schema: Schema) -> dict[int, Category]:
    """By the number of their target."""
    return {i: column for i, column in enumerate(schema.columns) if isinstance(column, Category)}


def levels(column: Any) -> np.ndarray:
    return pd.Series(column.levels).to_numpy()


def sorted_levels(column: Any) -> pd.Series:
    """The number of each level, by the levels in scikit-learn's order."""
    order = sorted(range(len(column.levels)), key=lambda i: (isinstance(column.levels[i], str), column.levels[i]))
    return pd.Series(order, levels(column)[order])


def with_levels(schema: Schema, values: np.ndarray) -> np.ndarray:
    """As objects, with each level in place of its number, if a target is a category."""
    if not categories(schema):
        return values
    result = values.astype(object)
    for i, column in categories(schema).items():
        result[..., i] = np.array(column.levels, object)[values[..., i].astype(int)]
    return result


def frame(schema: Schema, values: np.ndarray) -> pd.DataFrame:
    """The same as a frame."""
    columns = dict(zip(schema.names, values.T, strict=True))
    for i, column in categories(schema).items():
        columns[column.name] = levels(column)[values[:, i].astype(int)]
    return pd.DataFrame(columns)


def as_integers(values: np.ndarray) -> np.ndarray:
    """Whole numbers, unless some are too large for the type."""
    return values.astype(np.int64) if (abs(values) < 2.0**63).all() else values


def quantile_name(name: str, level: float) -> str:
    """NAME_q05 for 0.05, and NAME_q02.5 for 0.025."""
    whole, _, fraction = f"{100 * level:.6g}".partition(".")
    return f"{name}_q{whole:0>2}.{fraction}" if fraction else f"{name}_q{whole:0>2}"


def summary(
    schema: Schema,
    means: np.ndarray,
    quantiles: dict[float, np.ndarray],
    top_probabilities: np.ndarray,
    unfamiliar: np.ndarray,
) -> pd.DataFrame:
    """Arrays are (rows, targets). A category's mean is its likeliest level, which has the top probability."""
    table, centres, of_levels = {}, frame(schema, means), categories(schema)
    for i, (name, part) in enumerate(zip(schema.names, schema.parts, strict=True)):
        table[name] = centres[name]
        if i in of_levels:
            table[f"{name}_probability"] = top_probabilities[:, i]
            continue
        whole = schema.supports[part.stop - 1].kind in ROUNDED
        for level, values in quantiles.items():
            table[quantile_name(name, level)] = as_integers(values[:, i]) if whole else values[:, i]
    table[unused(UNFAMILIAR, list(table))] = unfamiliar
    return pd.DataFrame(table)
