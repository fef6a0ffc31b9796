"""How good the predictions of each target are, and whether their uncertainty can be trusted."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bcde_tf import files
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.schema import Schema

if TYPE_CHECKING:
    from bcde_tf.predictive.marginals import Marginals

LEVEL = 0.9


def measure(schema: Schema, found: "Marginals", truth: np.ndarray) -> np.ndarray:
    """Four things of each value, (4, rows, targets), which are NaN for a blank.

    For a number: the mean's squared error, whether the central interval holds it, and the cdf just below it and at it.
    For a level: whether the likeliest is wrong, whether the fewest that reach 90% hold it, and twice its probability.
    """
    truth = truth.astype(np.float64)
    low, high = found.quantile(np.array([0.5 - LEVEL / 2, 0.5 + LEVEL / 2]))
    ranks = found.cdf(np.nextafter(truth, -np.inf)), found.cdf(truth)
    result = np.array([np.square(found.moments[0] - truth), (low <= truth) & (truth <= high), *ranks])
    for i in _categories(schema):
        chances = found.choices[i]
        own = (chances * (truth[:, i, None] == np.arange(chances.shape[1]))).sum(1, keepdims=True)
        held = ((chances * (chances > own)).sum(1) < LEVEL) & np.isfinite(truth[:, i])
        result[:, :, i] = chances.argmax(1) != truth[:, i], held, chances.max(1), chances.max(1)
    return np.where(np.isnan(truth), np.nan, result)


def totals(schema: Schema, measured: np.ndarray, weights: np.ndarray | None = None) -> dict[str, dict[str, Any]]:
    """The error is the root mean square, or for a category the share that is wrong. Blank targets do not count."""
    found, categories = {}, _categories(schema)
    for i, name in enumerate(schema.names):
        if (rows := ~np.isnan(measured[0, :, i])).any():
            loss, coverage = np.average(measured[:2, rows, i], 1, None if weights is None else weights[rows]).tolist()
            found[name] = {
                "rows": int(rows.sum()),
                "error": loss if i in categories else loss**0.5,
                "coverage": coverage,
            }
    return found


def _categories(schema: Schema) -> list[int]:
    return [i for i, column in enumerate(schema.columns) if isinstance(column, Category)]


def plot_calibration(schema: Schema, measured: np.ndarray, path: Path) -> None:
    """Predicted probabilities against the shares of rows in which those events happened, for up to 12 targets."""
    from matplotlib.figure import Figure

    from bcde_tf import plots

    figure, levels = Figure((5.4, 5), layout="constrained"), np.linspace(0, 1, 21)
    axes, lines = figure.subplots(), {}
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for i, name in enumerate(schema.names[:12]):
        wrong, _, below, at = measured[:, ~np.isnan(measured[0, :, i]), i]
        if len(wrong) and i in _categories(schema):
            bins = np.array_split(np.argsort(at), min(10, 1 + len(at) // 30))
            (lines[name],) = axes.plot(*([part[b].mean() for b in bins] for part in (at, 1 - wrong)), ".-")
        elif len(wrong):
            # A value with a probability of its own counts as spread evenly over the levels that it covers.
            shares = np.clip((levels[:, None] - below) / np.maximum(at - below, 1e-9), 0, 1).mean(1)
            (lines[name],) = axes.plot(levels, shares, ".-")
    axes.set(title="Calibration", ylabel="share of rows below that quantile, or with that level")
    axes.set_xlabel("level of a quantile, or probability of the likeliest level")
    for text in axes.legend(list(lines.values()), list(lines)).get_texts():
        text.set_parse_math(False)
    with files.replacing(path) as partial:
        plots.saved(figure, partial)
