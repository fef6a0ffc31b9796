"""A picture of one row's distribution."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bcde_tf import files, plots
from bcde_tf.data.tables.categories import Category
from bcde_tf.predictive.marginals import Marginals
from bcde_tf.predictive.mixture import Mixture

MAX_PANELS = 12
MAX_BARS = 60
POINTS = 150


def plot_row(found: Marginals, mixture: Mixture, known: np.ndarray, path: files.PathLike | None) -> Figure:
    """Bars for probabilities and a curve for a density. The darker part is the central 90% interval."""
    schema = mixture.y
    count = min(len(schema.names), MAX_PANELS)
    across = min(3, count)
    figure = Figure((3.8 * across, 2.9 * -(-count // across)), layout="constrained")
    ends = found.quantile(np.array([0.001, 0.05, 0.95, 0.999]))[:, 0]
    for target in range(count):
        axes: Any = figure.add_subplot(-(-count // across), across, target + 1)
        column = schema.columns[target] if schema.columns else None
        axes.set_xlabel(schema.names[target], parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if not np.isnan(known[target]):
            value = column.levels[int(known[target])] if isinstance(column, Category) else f"{known[target]:g}"
            axes.text(0.5, 0.5, f"given: {value}", ha="center", parse_math=False)
            axes.set(xticks=[], yticks=[])
        elif isinstance(column, Category):
            likeliest = np.argsort(-found.choices[target][0])[:MAX_PANELS]
            axes.bar(range(len(likeliest)), found.choices[target][0, likeliest])
            axes.set_xticks(range(len(likeliest)), [str(column.levels[i])[:20] for i in likeliest], parse_math=False)
            axes.set(ylabel="probability", ylim=(0, 1))
        else:
            whole = bool(mixture.links.rounded[schema.parts[target].stop - 1])
            _plot_number(axes, found, target, ends[:, target], whole, getattr(column, "common", ()), len(known))
    return plots.saved(figure, path)


def _plot_number(
    axes: Any, found: Marginals, target: int, ends: np.ndarray, whole: bool, common: tuple[float, ...], size: int
) -> None:
    first, low, high, last = ends
    bars = whole and last - first <= MAX_BARS
    edges = np.arange(first - 1, last + 1) if bars else np.linspace(first, max(last, first + 1e-9), POINTS)
    edges = np.unique(np.round(edges)) if whole else edges
    below = np.array([found.cdf(np.full((1, size), edge))[0, target] for edge in edges])
    if bars:
        inside = (edges[1:] >= low) & (edges[1:] <= high)
        axes.bar(edges[1:], np.diff(below), color=[("C0", 1 if each else 0.35) for each in inside])
        axes.set_ylabel("probability")
        return
    piles = found.choices[target][0, :-1] if common else np.empty(0)
    density = np.diff(below - (edges[:, None] >= np.array(common)) @ piles) / np.diff(edges)
    middles = (edges[1:] + edges[:-1]) / 2
    axes.fill_between(middles, density, color="C0", alpha=0.25, linewidth=0)
    axes.fill_between(middles, density, where=(middles >= low) & (middles <= high), color="C0", alpha=0.6, linewidth=0)
    axes.set(ylabel="density", yticks=[], ylim=(0, None))
    if common:
        beside = axes.twinx()
        beside.stem(common, piles, "C1", basefmt=" ")
        beside.set(ylabel="probability of a common value", ylim=(0, 1))
