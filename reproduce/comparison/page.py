"""The comparison's tables and plot, from its scores alone."""

import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from reproduce.comparison.scores import Score
from reproduce.comparison.sets import WIDE as SETS
from reproduce.reporting.tables import markdown_grid

MAIN, FEW_SPECTRA = 300, 80
LABELS = {"ridge": "Ridge", "ngboost": "NGBoost", "flow": "Flow", "mixture": "Mixture", "estimator": "Ours"}


def as_markdown(scores: Sequence[Score]) -> str:
    sizes = sorted({score.pairs for score in scores}, key=lambda pairs: (pairs != MAIN, pairs))
    parts = [f"### Test loss with {pairs:,} pairs\n\n{losses(scores, pairs)}" for pairs in sizes]
    coverage = _grid(scores, MAIN, lambda found: f"{np.mean([score.coverage for score in found]):.1%}")
    seconds = _grid(scores, MAIN, lambda found: f"{statistics.median(score.seconds for score in found):.1f}")
    devices = ", ".join(sorted({score.provenance["device"] for score in scores})).replace("|", " ")
    parts.append(f"### Coverage of 90% intervals with {MAIN} pairs\n\n{markdown_grid(coverage)}")
    parts.append(f"### Processor seconds of a fit with {MAIN} pairs\n\n{markdown_grid(seconds)}\nOn {devices}.\n")
    return "\n".join(parts)


def losses(scores: Sequence[Score], pairs: int) -> str:
    """The last column pairs the splits: it is how far ours is below the best other method, or above it if negative."""
    lines = _grid(scores, pairs, lambda found: _estimate([score.test_loss for score in found]))
    lines[0].append("Our lead")
    for line, name in zip(lines[1:], SETS, strict=True):
        by_split = {m: {s.seed: s.test_loss for s in _of(scores, m, name, pairs)} for m in LABELS}
        ours = by_split.pop("estimator")
        leads = [[other[seed] - ours[seed] for seed in ours.keys() & other.keys()] for other in by_split.values()]
        line.append(_estimate(min(filter(None, leads), key=statistics.mean)) if any(leads) else "not run")
    return markdown_grid(lines)


def plot(scores: Sequence[Score], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, sizes = Figure((13, 3.2), layout="constrained"), sorted({score.pairs for score in scores})
    for axes, (name, title) in zip(figure.subplots(1, len(SETS)), SETS.items(), strict=True):
        for i, (method, label) in enumerate(LABELS.items()):
            found = {pairs: [score.test_loss for score in _of(scores, method, name, pairs)] for pairs in sizes}
            points = [(pairs, np.mean(values), _error(values)) for pairs, values in found.items() if values]
            style = {"color": "black", "linewidth": 2} if method == "estimator" else {"color": f"C{i}"}
            axes.errorbar(*np.array(points).reshape(-1, 3).T, marker="os^Do"[i], markersize=4, label=label, **style)
        axes.set(xscale="log", xlabel="pairs", xticks=sizes, xticklabels=sizes, title=title)
        axes.minorticks_off()
    figure.axes[0].set_ylabel("test loss (nats)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)


def _of(scores: Sequence[Score], method: str, name: str, pairs: int) -> list[Score]:
    return [score for score in scores if (score.method, score.set, score.pairs) == (method, name, pairs)]


def _grid(scores: Sequence[Score], pairs: int, show: Callable[[list[Score]], str]) -> list[list[str]]:
    methods = [method for method in LABELS if any((s.method, s.pairs) == (method, pairs) for s in scores)]
    cells = {title: [_of(scores, method, name, pairs) for method in methods] for name, title in SETS.items()}
    lines = [[title, *(show(found) if found else "not run" for found in row)] for title, row in cells.items()]
    return [["", *map(LABELS.__getitem__, methods)], *lines]


def _error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0.0


def _estimate(values: Sequence[float]) -> str:
    spread = f" ± {_error(values):.2f}" if len(values) > 1 else ""
    return f"{np.mean(values):.2f}{spread}" + ("" if len(values) == 3 else f" (n={len(values)})")
