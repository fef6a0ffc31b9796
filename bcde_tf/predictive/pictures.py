"""A picture of one row's distribution."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bcde_tf import figures, files
from bcde_tf.data.supports import ROUNDED
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive.marginals import Marginals

MAX_PANELS = 12
MAX_BARS = 60
POINTS = 150


def plot_row(marginals: Marginals, schema: Schema, given: np.ndarray, path: files.PathLike | None) -> Figure:
    """Bars for probabilities and a curve for a density. The darker part is the central 90% interval."""
    count = min(len(schema.names), MAX_PANELS)
    across = min(3, count)
    down = math.ceil(count / across)
    figure = Figure((3.8 * across, 2.9 * down), layout="constrained")
    quantiles = marginals.quantile(np.array([0.001, 0.05, 0.95, 0.999]))[:, 0]
    for target in range(count):
        axes: Any = figure.add_subplot(down, across, target + 1)
        axes.set_xlabel(schema.names[target], parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        column = schema.columns[target] if schema.columns else None
        if not np.isnan(given[target]):
            value = column.levels[int(given[target])] if isinstance(column, Category) else f"{given[target]:g}"
            axes.text(0.5, 0.5, f"given: {value}", ha="center", parse_math=False)
            axes.set(xticks=[], yticks=[])
        elif isinstance(column, Category):
            _plot_levels(axes, column, marginals.choices[target][0])
        else:
            _plot_number(axes, marginals, schema, target, quantiles[:, target])
    return figures.saved(figure, path)


def _plot_levels(axes: Any, column: Category, chances: np.ndarray) -> None:
    likeliest = np.argsort(-chances)[:MAX_PANELS]
    axes.bar(range(len(likeliest)), chances[likeliest])
    axes.set_xticks(range(len(likeliest)), [str(column.levels[i])[:20] for i in likeliest], parse_math=False)
    axes.set(ylabel="probability", ylim=(0, 1))


def _plot_number(axes: Any, marginals: Marginals, schema: Schema, target: int, quantiles: np.ndarray) -> None:
    def cdf(points: np.ndarray) -> np.ndarray:
        return np.array([marginals.cdf(np.full((1, len(schema.names)), point))[0, target] for point in points])

    first, low, high, last = quantiles
    whole = schema.supports[schema.parts[target].stop - 1].kind in ROUNDED
    if whole and last - first <= MAX_BARS:
        values = np.arange(first, last + 1)
        colours = [("C0", 1 if low <= value <= high else 0.35) for value in values]
        axes.bar(values, np.diff(cdf(np.r_[first - 1, values])), color=colours)
        axes.set_ylabel("probability")
        return

    edges = np.linspace(first, max(last, first + 1e-9), POINTS)
    if whole:
        edges = np.unique(np.round(edges))
    common = np.array(getattr(schema.columns[target], "common", ()) if schema.columns else ())
    of_common = marginals.choices[target][0, : len(common)] if len(common) else np.empty(0)
    density = np.diff(cdf(edges) - (edges[:, None] >= common) @ of_common) / np.diff(edges)
    middles = (edges[1:] + edges[:-1]) / 2
    axes.fill_between(middles, density, color="C0", alpha=0.25, linewidth=0)
    axes.fill_between(middles, density, where=(middles >= low) & (middles <= high), color="C0", alpha=0.6, linewidth=0)
    axes.set(ylabel="density", yticks=[], ylim=(0, None))
    if len(common):
        beside = axes.twinx()
        beside.stem(common, of_common, "C1", basefmt=" ")
        beside.set(ylabel="probability of a common value", ylim=(0, 1))
