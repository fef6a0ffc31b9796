"""How good an estimator's predictions of named targets are, and whether its uncertainty can be trusted."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bcde_tf import files, plots
from bcde_tf.data.tables.columns import Category
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator.estimator import DensityEstimator

LEVEL = 0.9
Curves = dict[str, tuple[np.ndarray, ...]]
"""For each target, predicted probabilities and the shares of rows in which those events happened."""


def evaluate(
    estimator: DensityEstimator, x: pd.DataFrame, y: pd.DataFrame, samples: int, seed: int
) -> tuple[dict[str, Any], Curves]:
    """The error is the root mean square, or for a category the share that is wrong. Blank targets do not count."""
    schema = estimator.y_coding_
    assert isinstance(schema, Schema)
    truth = schema.observed(y)
    if not (scored := ~np.isnan(truth).all(1)).any():
        raise ValueError("no row has a target to score")
    x, y, truth = x[scored], y[scored], truth[scored]
    loss, generator = -float(estimator.log_prob(x, y, samples, seed=seed).mean()), np.random.default_rng(seed)
    measured: list[list[np.ndarray]] = [[] for _ in schema.columns]
    for draws in estimator.coded_draws(x, 1000, seed):
        here, truth = np.split(truth, [draws.shape[1]])
        for i, column in enumerate(schema.columns):
            values, seen = draws[:, ~np.isnan(here[:, i]), i], here[~np.isnan(here[:, i]), i]
            category = isinstance(column, Category)
            measured[i].append(_levels(values, seen, column) if category else _numbers(values, seen, generator))
    targets, curves = {}, {}
    for column, blocks in zip(schema.columns, measured, strict=True):
        error, inside, probability = np.concatenate(blocks, 1)
        if not len(error):
            continue
        category = isinstance(column, Category)
        mean_error = error.mean() if category else np.sqrt(np.mean(error**2))
        targets[column.name] = {"rows": len(error), "error": float(mean_error), "coverage": float(inside.mean())}
        if category:
            bins = np.array_split(np.argsort(probability), min(10, 1 + len(error) // 30))
            curves[column.name] = tuple(np.array([v[b].mean() for b in bins]) for v in (probability, 1 - error))
        else:
            levels = np.linspace(0, 1, 21)
            curves[column.name] = levels, (probability[:, None] <= levels).mean(0)
    return {"loss": loss, "pairs": len(x), "importance_samples": samples, "targets": targets}, curves


def _numbers(draws: np.ndarray, truth: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The mean's error, whether the central interval holds the value, and its rank, with ties broken at random."""
    low, high = np.quantile(draws, [0.5 - LEVEL / 2, 0.5 + LEVEL / 2], 0, method="inverted_cdf")
    rank = (draws < truth).mean(0) + generator.random(len(truth)) * (draws == truth).mean(0)
    return np.array([draws.mean(0) - truth, (low <= truth) & (truth <= high), rank])


def _levels(draws: np.ndarray, truth: np.ndarray, column: Any) -> np.ndarray:
    """Whether the likeliest level is wrong, whether the fewest levels that reach 90% hold the true one, and the top."""
    shares = np.array([(draws == code).mean(0) for code in range(len(column.levels))])
    ahead = np.where(shares > (draws == truth).mean(0), shares, 0).sum(0)
    return np.array([shares.argmax(0) != truth, ahead < LEVEL, shares.max(0)])


def plot_calibration(curves: Curves, path: Path) -> None:
    figure = Figure((5.4, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    lines = [axes.plot(*curve, ".-")[0] for curve in curves.values()]
    axes.set(title="Calibration", ylabel="share of rows below that quantile, or with that level")
    axes.set_xlabel("level of a quantile, or probability of the likeliest level")
    for text in axes.legend(lines[:12], list(curves)[:12]).get_texts():
        text.set_parse_math(False)
    with files.replacing(path) as partial:
        plots.saved(figure, partial)
