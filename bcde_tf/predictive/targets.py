"""Values of the targets, with a level as its number, to and from the forms that users know."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bcde_tf import checks
from bcde_tf.data.names import unused
from bcde_tf.data.tables import cells
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive.mixture import Mixture

UNFAMILIAR = "unfamiliar"


def check_inputs(mixture: Mixture, x: np.ndarray) -> None:
    """Refuse what no member can compute with. A model of format 2 takes blanks only if it saw a frame."""
    if x.dtype.kind != "f":
        return
    checks.require("x", x, lambda values: abs(values) < 1e30, "that is too large to compute with: is it a fill value?")
    if mixture.x.block and not mixture.inputs:
        checks.require("x", x, np.isfinite, "this model takes no blanks: fit it again", blanks=False)


def possible(schema: Schema, values: np.ndarray, consequence: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The values with NaN for those that the model rules out, and their places. A fraction of a count is refused."""
    values, ruled_out = values.astype(np.float64), np.zeros(values.shape, bool)
    if schema.block:
        low, high = np.array([support[1:] for support in schema.supports]).T
        rounded = np.array(schema.block) != "real"
        rule = "the model's likelihood does not have it; for any value, train with the gaussian likelihood"
        checks.require("y", values, lambda v: (v >= low) & (v <= high) & ~(rounded & (v % 1 > 0)), rule)
    for i, column in enumerate(schema.columns):
        ruled_out[:, i] = ~np.isnan(values[:, i]) & ~column.possible(values[:, i])
        if not (ruled_out[:, i].any() and column.ordered and consequence):
            continue
        found, remedy = pd.Series(values[:, i], name=column.name), f"train with --kind {column.name}=real"
        if column.supports[-1].kind != "real" and (fractions := values[:, i] % 1 > 0).any():
            cells.refuse(found, fractions, f"the model takes it for whole numbers; to allow any value, {remedy}")
        cells.warn(
            f"column {column.name!r} has {found[ruled_out[:, i]].iloc[0]:g}, which its kind ({column.kind}) rules out, "
            f"so it {consequence}. To allow it, {remedy}"
        )
    return np.where(ruled_out, np.nan, values), ruled_out


def with_all_names(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """A target that the frame lacks is blank."""
    present = {str(name).strip().casefold() for name in frame}
    missing = [name for name in names if name.strip().casefold() not in present]
    if len(missing) == len(names):
        raise ValueError(f"none of the columns {list(frame)[:10]} is a target: those are {list(names)[:10]}")
    return frame.reindex(columns=[*frame, *missing]) if len(missing) else frame


def levels(column: Any) -> np.ndarray:
    return pd.Series(column.levels).to_numpy()


def sorted_levels(column: Any) -> pd.Series:
    """The number of each level, by the levels in scikit-learn's order."""
    order = sorted(range(len(column.levels)), key=lambda i: (isinstance(column.levels[i], str), column.levels[i]))
    return pd.Series(order, levels(column)[order])


def with_levels(schema: Schema, values: np.ndarray) -> np.ndarray:
    categories = {i: column for i, column in enumerate(schema.columns) if isinstance(column, Category)}
    result = values.astype(object) if categories else values
    for i, column in categories.items():
        result[..., i] = np.array(column.levels, object)[values[..., i].astype(int)]
    return result


def frame(schema: Schema, values: np.ndarray) -> pd.DataFrame:
    columns = dict(zip(schema.names, values.T, strict=True))
    for column in schema.columns:
        if isinstance(column, Category):
            columns[column.name] = levels(column)[columns[column.name].astype(int)]
    return pd.DataFrame(columns)


def quantile_name(name: str, level: float) -> str:
    """NAME_q05 for 0.05, and NAME_q02.5 for 0.025."""
    whole, _, rest = f"{100 * level:.6g}".partition(".")
    return f"{name}_q{whole:0>2}" + (rest and f".{rest}")


def summary(
    schema: Schema, values: np.ndarray, tops: np.ndarray, q: np.ndarray, unfamiliar: np.ndarray
) -> pd.DataFrame:
    """From the means and then each level's quantiles, and the probabilities of the likeliest levels."""
    table, centres = {}, frame(schema, values[0])
    for i, (name, part) in enumerate(zip(schema.names, schema.parts, strict=True)):
        table[name] = centres[name]
        if schema.columns and isinstance(schema.columns[i], Category):
            table[f"{name}_probability"] = tops[:, i]
            continue
        whole = schema.supports[part.stop - 1].kind != "real"
        for level, quantiles in zip(q, values[1:, :, i], strict=True):
            table[quantile_name(name, level)] = quantiles.astype(np.int64 if whole else float)
    return pd.DataFrame(table | {unused(UNFAMILIAR, list(table)): unfamiliar})
