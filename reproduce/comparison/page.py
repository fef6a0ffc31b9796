"""The comparison's tables and plot, from its scores alone."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from reproduce.comparison.scores import Score
from reproduce.comparison.sets import SHIFTED, TABLE_PAIRS, TABLES, UNSEEN, WIDE
from reproduce.markdown import markdown_grid

MAIN, FEW_SPECTRA = 300, 80
OUR_LABELS = {"cheap": "Ours, no BCDE", "estimator": "Ours"}
LABELS = {"ridge": "Ridge", "ngboost": "NGBoost", "flow": "Flow", "mixture": "Mixture", "ebieot": "EBiEOT"} | OUR_LABELS
TABLE_LABELS = {"ridge": "Ridge", "process": "Process", "forest": "Forest", "ngboost": "NGBoost"}
TABLE_LABELS |= {"treeffuser": "Treeffuser"} | OUR_LABELS
GROUPS = {"the twelve tables": TABLES, "the six unseen tables": UNSEEN}
CHEAP = ("ridge", "process", "forest")


def of_tables(scores: Sequence[Score]) -> str:
    def grid(show: Callable[[list[Score]], str]) -> str:
        return markdown_grid(_grid(scores, TABLE_PAIRS, show, TABLES | UNSEEN | SHIFTED, TABLE_LABELS))

    spectra = {"estimator": "Ours", "pls": "Partial least squares"}
    errors = _grid(
        scores, FEW_SPECTRA, lambda found: _estimate([s.error or 0 for s in found], 3), {"meats": "Error"}, spectra
    )
    parts = {
        "CRPS, as a multiple of the best cheap peer's": ratios(scores, each_table=True),
        "Coverage of 90% intervals": grid(_coverage),
        "Processor seconds of a fit": grid(_seconds),
        f"The meat spectra with {FEW_SPECTRA} pairs": markdown_grid(errors),
    }
    return "\n".join(f"### {title}\n\n{table}" for title, table in parts.items())


def _relative(scores: Sequence[Score], method: str, name: str) -> list[float]:
    """Split by split, over the cheap peer whose mean over those splits is the best."""
    by_split = {m: {s.seed: s.crps or 0 for s in _of(scores, m, name, TABLE_PAIRS)} for m in (*CHEAP, method)}
    if not (seeds := sorted(set.intersection(*map(set, by_split.values())))):
        return []
    best = min((by_split[peer] for peer in CHEAP), key=lambda peer: sum(peer[seed] for seed in seeds))
    return [by_split[method][seed] / best[seed] for seed in seeds]


def ratios(scores: Sequence[Score], each_table: bool = False) -> str:
    """The geometric mean over each group of tables and, if asked, a line for each table."""

    def of_each(names: Mapping[str, str]) -> list[list[str]]:
        found = {title: [_relative(scores, method, name) for method in TABLE_LABELS] for name, title in names.items()}
        return [[title, *(_estimate(cell) if cell else "not run" for cell in row)] for title, row in found.items()]

    lines = [["", *TABLE_LABELS.values()]]
    for title, names in GROUPS.items():
        columns = ([_relative(scores, method, name) for name in names] for method in TABLE_LABELS)
        means = (f"{statistics.geometric_mean(map(statistics.mean, c)):.2f}" if all(c) else "not run" for c in columns)
        lines += [*of_each(names) * each_table, [f"**Geometric mean of {title}**", *means]]
    return markdown_grid(lines + of_each(SHIFTED) * each_table)


def _coverage(found: list[Score]) -> str:
    return f"{np.mean([score.coverage for score in found]):.1%}"


def _seconds(found: list[Score]) -> str:
    return f"{statistics.median(score.seconds for score in found):.1f}"


def of_wide_sets(scores: Sequence[Score]) -> str:
    scores = [score for score in scores if score.set in WIDE]
    sizes = sorted({score.pairs for score in scores}, key=lambda pairs: (pairs != MAIN, pairs))
    parts = [f"### Test loss with {pairs:,} pairs\n\n{losses(scores, pairs)}" for pairs in sizes]
    coverage, seconds = _grid(scores, MAIN, _coverage), _grid(scores, MAIN, _seconds)
    devices = ", ".join(sorted({score.provenance["device"] for score in scores})).replace("|", " ")
    parts.append(f"### Coverage of 90% intervals with {MAIN} pairs\n\n{markdown_grid(coverage)}")
    parts.append(f"### Processor seconds of a fit with {MAIN} pairs\n\n{markdown_grid(seconds)}\nOn {devices}.\n")
    return "\n".join(parts)


def losses(scores: Sequence[Score], pairs: int) -> str:
    """The last column pairs the splits: it is how far ours is below the best peer, or above it if negative."""
    lines = _grid(scores, pairs, lambda found: _estimate([score.test_loss or 0 for score in found]))
    lines[0].append("Our lead")
    for line, name in zip(lines[1:], WIDE, strict=True):
        by_split = {m: {s.seed: s.test_loss or 0 for s in _of(scores, m, name, pairs)} for m in LABELS}
        ours, peers = by_split["estimator"], [by_split[method] for method in LABELS if method not in OUR_LABELS]
        leads = [[peer[seed] - ours[seed] for seed in ours.keys() & peer.keys()] for peer in peers]
        line.append(_estimate(min(filter(None, leads), key=statistics.mean)) if any(leads) else "not run")
    return markdown_grid(lines)


def plot(scores: Sequence[Score], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, sizes = Figure((10, 3.2), layout="constrained"), sorted({s.pairs for s in scores if s.set in WIDE})
    for axes, (name, title) in zip(figure.subplots(1, len(WIDE)), WIDE.items(), strict=True):
        for i, (method, label) in enumerate(LABELS.items()):
            found = {pairs: [score.test_loss or 0 for score in _of(scores, method, name, pairs)] for pairs in sizes}
            points = [(pairs, np.mean(values), _error(values)) for pairs, values in found.items() if values]
            style = {"color": "black", "linewidth": 2} if method == "estimator" else {"color": f"C{i}"}
            axes.errorbar(*np.array(points).reshape(-1, 3).T, marker="os^DvPo"[i], markersize=4, label=label, **style)
        axes.set(xscale="log", xlabel="pairs", xticks=sizes, xticklabels=sizes, title=title)
        axes.minorticks_off()
    figure.axes[0].set_ylabel("test loss (nats)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)


def _of(scores: Sequence[Score], method: str, name: str, pairs: int) -> list[Score]:
    return [score for score in scores if (score.method, score.set, score.pairs) == (method, name, pairs)]


def _grid(
    scores: Sequence[Score],
    pairs: int,
    show: Callable[[list[Score]], str],
    names: Mapping[str, str] = WIDE,
    labels: Mapping[str, str] = LABELS,
) -> list[list[str]]:
    methods = [method for method in labels if any(_of(scores, method, name, pairs) for name in names)]
    cells = {title: [_of(scores, method, name, pairs) for method in methods] for name, title in names.items()}
    lines = [[title, *(show(found) if found else "not run" for found in row)] for title, row in cells.items()]
    return [["", *(labels[method] for method in methods)], *lines]


def _error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0.0


def _estimate(values: Sequence[float], digits: int = 2) -> str:
    spread = f" ± {_error(values):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}" + ("" if len(values) == 3 else f" (n={len(values)})")
