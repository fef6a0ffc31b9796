"""`bcde fill`: a table with its blank targets filled in, given x and the targets that each row has."""

import dataclasses
from argparse import Namespace

import numpy as np
import pandas as pd

from bcde_tf import checks
from bcde_tf.cli import inputs, tables
from bcde_tf.data.names import find, unused
from bcde_tf.data.tables import cells, numbers, writing
from bcde_tf.data.tables.columns import Column
from bcde_tf.data.tables.quantities import Number, Whole
from bcde_tf.predictive import targets


def run(arguments: Namespace) -> inputs.Result:
    if not inputs.is_table(arguments):
        raise ValueError(f"fill takes a table in CSV, TSV, Parquet or xlsx, unlike {arguments.data}")
    levels = checks.levels(arguments.quantiles)
    source = tables.TableSource(arguments, with_y=False)
    frame, y, out = source.x, source.schema, source.output("filled")
    present = {name.strip().casefold() for name in frame}
    frame = frame.reindex(columns=[*frame, *(name for name in y.names if name.strip().casefold() not in present)])
    # That a code stands for a blank is only a guess, so it stays in its cell.
    literal = [dataclasses.replace(each, sentinels=()) if isinstance(each, Number) else each for each in y.columns]
    blank = np.isnan(dataclasses.replace(y, columns=tuple(literal)).read("y", frame).values)
    open_ = frame[blank.any(1)]
    distribution = inputs.load(arguments.model).predict_distribution(open_, open_, seed=arguments.seed)
    summary = distribution.summary(levels)
    if whole := [i for i, column in enumerate(y.columns) if isinstance(column, Whole)]:
        medians = distribution.quantile(0.5).reshape(len(open_), len(y.names))
        for i in whole:
            summary[y.names[i]] = targets.as_integers(medians[:, i])
    summary = tables.rounded(summary).convert_dtypes().reindex(frame.index)

    starts = [*map(summary.columns.get_loc, y.names), summary.shape[1] - 1]
    new = {}
    for i, (column, name) in enumerate(zip(y.columns, find(y.names, list(frame), arguments.data), strict=True)):
        frame[name] = _filled(frame[name], summary[column.name], blank[:, i], column)
        new[f"{column.name}_filled"] = blank[:, i]
        new |= {label: summary[label].where(blank[:, i]) for label in summary.columns[starts[i] + 1 : starts[i + 1]]}
    new[summary.columns[-1]] = summary.iloc[:, -1]
    added = pd.DataFrame({unused(label, list(frame)): values for label, values in new.items()}, frame.index)
    writing.write(pd.concat([frame, added], axis=1), out)
    unfamiliar = int(distribution.unfamiliar.sum())
    return {"filled": str(out), "rows": len(frame), "cells": int(blank.sum()), "unfamiliar_rows": unfamiliar}


def _filled(known: pd.Series, found: pd.Series, blank: np.ndarray, column: Column) -> pd.Series:
    """Known cells stay as they are. Among text, a number is written as its neighbours are."""
    if not (blank.any() and cells.is_text(known)):
        return known.astype(object).where(~blank, found.astype(object)).infer_objects() if blank.any() else known
    spelled = found.astype(object).map(str, na_action="ignore")
    if column.ordered:
        reading = numbers.read(known)
        unit = reading.unit if known.notna().any() else getattr(column, "unit", "")
        if unit == "days":
            spelled = found.astype(object).map(lambda days: str(pd.Timedelta(days=days).round("s")), na_action="ignore")
        else:
            comma = cells.COMMA in (reading.shown or {getattr(column, "convention", "")})
            spelled = spelled.str.replace(".", "," if comma else ".") + unit
    return known.where(~blank, spelled.astype(known.dtype))
