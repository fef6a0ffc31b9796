"""How good the predictions of each target are, and whether their uncertainty can be trusted."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bcde_tf import files
from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive.distribution import PredictiveDistribution
from bcde_tf.predictive.marginals import Marginals
from bcde_tf.predictive.targets import categories

LEVEL = 0.9
MAX_CURVES = 12


class Measured(NamedTuple):
    """Four things of each true value, (rows, targets), which are NaN for a blank.

    Attributes:
        loss: The mean's squared error, or whether the likeliest level is wrong.
        covered: Whether the central interval holds it, or the fewest levels that reach 90% do.
        cdf_below, cdf_at: The cdf just below it and at it. For a category, both are the likeliest level's probability.
    """

    loss: np.ndarray
    covered: np.ndarray
    cdf_below: np.ndarray
    cdf_at: np.ndarray


def measure(schema: Schema, marginals: Marginals, truth: np.ndarray) -> np.ndarray:
    """The fields of `Measured`, as one array."""
    truth = truth.astype(np.float64)
    low, high = marginals.quantile(np.array([0.5 - LEVEL / 2, 0.5 + LEVEL / 2]))
    loss = np.square(marginals.mean - truth)
    covered = (low <= truth) & (truth <= high)
    cdf_below, cdf_at = marginals.cdf(np.nextafter(truth, -np.inf)), marginals.cdf(truth)
    for target in categories(schema):
        chances, level = marginals.choices[target], truth[:, target]
        of_the_truth = np.where(level[:, None] == np.arange(chances.shape[1]), chances, 0).sum(1, keepdims=True)
        of_likelier_levels = np.where(chances > of_the_truth, chances, 0).sum(1)
        loss[:, target] = chances.argmax(1) != level
        covered[:, target] = (of_likelier_levels < LEVEL) & np.isfinite(level)
        cdf_below[:, target] = cdf_at[:, target] = chances.max(1)
    return np.where(np.isnan(truth), np.nan, np.array([loss, covered, cdf_below, cdf_at]))


def measure_all(distribution: PredictiveDistribution, y: Any) -> Measured:
    return Measured(*distribution.measured(measure, y, len(Measured._fields)))


def totals(schema: Schema, measured: Measured, weights: np.ndarray | None = None) -> dict[str, dict[str, Any]]:
    """The error is the root mean square, or for a category the share that is wrong. Blank targets do not count."""
    found, of_levels = {}, categories(schema)
    for target, name in enumerate(schema.names):
        rows = ~np.isnan(measured.loss[:, target])
        if rows.any():
            own_weights = None if weights is None else weights[rows]
            loss = float(np.average(measured.loss[rows, target], weights=own_weights))
            found[name] = {
                "rows": int(rows.sum()),
                "error": loss if target in of_levels else loss**0.5,
                "coverage": float(np.average(measured.covered[rows, target], weights=own_weights)),
            }
    return found


def plot_calibration(schema: Schema, measured: Measured, path: Path) -> None:
    """Predicted probabilities against the shares of rows in which those events happened, for the first targets."""
    from matplotlib.figure import Figure

    from bcde_tf import figures

    figure = Figure((5.4, 5), layout="constrained")
    axes, curves = figure.subplots(), {}
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for target, name in enumerate(schema.names[:MAX_CURVES]):
        rows = ~np.isnan(measured.loss[:, target])
        if rows.any():
            own = Measured(*(field[rows, target] for field in measured))
            curve = _curve_of_levels(own) if target in categories(schema) else _curve_of_quantiles(own)
            (curves[name],) = axes.plot(*curve, ".-")
    axes.set(title="Calibration", ylabel="share of rows below that quantile, or with that level")
    axes.set_xlabel("level of a quantile, or probability of the likeliest level")
    for text in axes.legend(list(curves.values()), list(curves)).get_texts():
        text.set_parse_math(False)
    with files.replacing(path) as partial:
        figures.saved(figure, partial)


def _curve_of_levels(measured: Measured) -> tuple[np.ndarray, np.ndarray]:
    probability, right = measured.cdf_at, 1 - measured.loss
    bins = np.array_split(np.argsort(probability), min(10, 1 + len(probability) // 30))
    return np.array([probability[rows].mean() for rows in bins]), np.array([right[rows].mean() for rows in bins])


def _curve_of_quantiles(measured: Measured) -> tuple[np.ndarray, np.ndarray]:
    """A value with a probability of its own counts as spread evenly over the levels that it covers."""
    levels = np.linspace(0, 1, 21)
    own_probability = np.maximum(measured.cdf_at - measured.cdf_below, 1e-9)
    return levels, np.clip((levels[:, None] - measured.cdf_below) / own_probability, 0, 1).mean(1)
