"""Draws of named targets, (..., columns), in the forms that users get."""

import numpy as np
import pandas as pd

from bcde_tf.data.tables.columns import Category
from bcde_tf.data.tables.schema import Schema


def quantile_name(name: str, level: float) -> str:
    """NAME_q05 for 0.05, and NAME_q02.5 for 0.025."""
    whole, _, rest = f"{100 * level:.6g}".partition(".")
    return f"{name}_q{whole:0>2}" + (rest and f".{rest}")


def summarize(schema: Schema, draws: np.ndarray, levels: np.ndarray) -> pd.DataFrame:
    table = {}
    for column, values in zip(schema.columns, np.moveaxis(draws, -1, 0), strict=True):
        if isinstance(column, Category):
            shares = np.array([(values == code).mean(0) for code in range(len(column.levels))])
            table[column.name] = pd.Series(column.levels).to_numpy()[shares.argmax(0)]
            table[f"{column.name}_probability"] = shares.max(0)
            continue
        table[column.name] = values.mean(0)
        for level, quantile in zip(levels, np.quantile(values, levels, 0, method="inverted_cdf"), strict=True):
            table[quantile_name(column.name, level)] = quantile.astype(np.int64 if column.kind == "whole" else float)
    return pd.DataFrame(table)


def with_levels(schema: Schema, draws: np.ndarray) -> np.ndarray:
    categories = {i: column for i, column in enumerate(schema.columns) if isinstance(column, Category)}
    values = draws.astype(object) if categories else draws
    for i, column in categories.items():
        values[..., i] = np.array(column.levels, object)[draws[..., i].astype(int)]
    return values


def without_categories(schema: Schema, values: np.ndarray) -> np.ndarray:
    return np.where([isinstance(column, Category) for column in schema.columns], np.nan, values)
