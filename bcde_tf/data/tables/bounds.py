"""A bound that was only guessed gives way to a trend, as 0 does for a temperature that falls steadily towards it."""

import dataclasses
from collections.abc import Collection

import numpy as np
from scipy import special

from bcde_tf.data.arrays.moments import moments, standardised
from bcde_tf.data.tables.quantities import Quantity
from bcde_tf.data.tables.schema import Schema

MIN_ROWS, MAX_VALUES = 20, 2**19
MAX_TARGETS = 16
"""Among more, such as the bands of a spectrum, a bound that all keep is no accident."""
CROSSINGS_AS_PROOF = 3
"""If the trend's noise would have taken this many pairs past the bound, and none is, the bound is real."""
MAX_NOISE = 0.35
"""As a share of the target's deviation. With more, there is no clear trend."""


def loosened(
    x_schema: Schema, y_schema: Schema, x: np.ndarray, y: np.ndarray, pairs: np.ndarray, declared: Collection[str]
) -> Schema:
    """y's schema without such bounds. `pairs` are numbers of rows, and `declared` have the user's own bounds."""
    if not 0 < len(y_schema.columns) <= MAX_TARGETS:
        return y_schema
    most = int(np.clip(MAX_VALUES // len(x_schema.supports), 200, 2000))
    pairs = pairs[:: 1 + len(pairs) // most]
    features = x_schema.features(x[pairs])
    features = np.nan_to_num(standardised(features, *moments([features])))
    columns = list(y_schema.columns)
    for i, column in enumerate(y_schema.columns):
        values = y[pairs, i]
        if isinstance(column, Quantity) and column.name not in declared:
            rows = ~np.isnan(values)
            for upper, bound in zip((False, True), column.bounds, strict=True):
                if bound is not None and _trend_heads_for(bound, features[rows], values[rows]):
                    column = column.unbounded(upper)
            columns[i] = column
    return dataclasses.replace(y_schema, columns=tuple(columns))


def _trend_heads_for(bound: float, features: np.ndarray, values: np.ndarray) -> bool:
    """Whether the values come near it along a straight line, with no sign of bending away."""
    distance = abs(values - bound)
    if len(values) < MIN_ROWS or not 0 < distance.min() < np.ptp(distance):
        return False
    straight = _left_out(features, distance)
    noise = np.sqrt(np.mean(np.square(distance - straight)))
    if noise > MAX_NOISE * distance.std() or special.ndtr(-straight / max(noise, 1e-300)).sum() >= CROSSINGS_AS_PROOF:
        return False
    bending = np.exp(_left_out(features, np.log(distance)).clip(max=np.log(distance.max())))
    return bool(abs(distance - straight).mean() < abs(distance - bending).mean())


def _left_out(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Ridge regression's prediction of each value from the other rows."""
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(np.logspace(-3, 3, 7), store_cv_results=True).fit(features, values)
    errors = np.sqrt(model.cv_results_[:, model.cv_results_.mean(0).argmin()])
    return values - np.sign(values - model.predict(features)) * errors
