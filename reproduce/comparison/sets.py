"""The sets, and how each is split."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

WIDE = {
    "mfeat": "Two views of digits, 76 → 64",
    "landsat": "Satellite patches, 12 → 24",
    "pendigits": "Pen strokes, 8 → 8",
}
TABLES = {
    "concrete": "Concrete, 8 → 1",
    "yacht": "Yacht, 6 → 1",
    "power": "Power plant, 4 → 1",
    "wine": "Wine, 11 → 1",
    "airfoil": "Airfoil, 5 → 1",
    "protein": "Protein, 9 → 1",
    "toxicity": "Toxicity, 8 → 1",
    "insurance": "Insurance, 11 → 1",
    "buildings": "Buildings, 107 → 2",
    "slump": "Slump, 7 → 3",
    "meats": "Meat spectra, 100 → 3",
    "yield": "Chemical yield, 57 → 1",
}
UNSEEN = {
    "cars": "Fuel use, 7 → 1",
    "salaries": "Baseball salaries, 22 → 1",
    "colleges": "Colleges, 16 → 3",
    "diamonds": "Diamonds, 26 → 1",
    "wages": "Wages, 23 → 1",
    "biomass": "Heat of biomass, 5 → 1",
}
"""No default is tuned on these."""
SHIFTED = {"visits": "New patients, 9 → 2", "rentals": "Later days, 9 → 1"}
SETS = WIDE | TABLES | UNSEEN | SHIFTED
LEVELS = (0.05, 0.95)
PERCENTILES = np.arange(1, 100) / 100
TABLE_PAIRS, PATIENTS, DAYS, LATER_DAYS = 200, 30, 365, 240
LOW_EFFORT = 0.09
"""Just under the least at which the estimator trains BCDEs."""
Pairs = tuple[np.ndarray, np.ndarray]


class Split(NamedTuple):
    """All that a method may learn from in a wide set."""

    x: np.ndarray
    y: np.ndarray
    x_unlabeled: np.ndarray
    y_unlabeled: np.ndarray
    validation: Pairs


class Table(NamedTuple):
    """All that a method may learn from in a table.

    Attributes:
        groups: Each pair's subject, if the test rows are of other subjects.
        ordered: Whether the pairs are in time order, and the test rows later.
    """

    x: np.ndarray
    y: np.ndarray
    x_unlabeled: np.ndarray
    groups: np.ndarray | None = None
    ordered: bool = False


class Fitted(NamedTuple):
    """ln p(y | x) of each pair, and the `LEVELS` quantiles of each value, (2, n, targets)."""

    log_prob: Callable[[np.ndarray, np.ndarray], np.ndarray]
    interval: Callable[[np.ndarray], np.ndarray]


Percentiles = Callable[[np.ndarray], np.ndarray]
"""Maps rows of x to the `PERCENTILES` of each target, (99, n, targets)."""


def split(file: Path, pairs: int, seed: int) -> tuple[Split, Pairs]:
    """A wide set's split and test pairs. A fifth of the pairs validate, and no row gives an unpaired x and a y."""
    generator, sides = np.random.default_rng(seed), []
    with np.load(file) as stored:
        for values in (stored["x"], stored["y"]):
            # On whole numbers a density could grow without limit, so each is spread over its unit cell.
            sides.append(values + (generator.uniform(-0.5, 0.5, values.shape) if values.dtype.kind in "iu" else 0.0))
    x, y = (side.astype(np.float64) for side in sides)
    sizes = min(1000, len(x) // 5), pairs // 5, pairs - pairs // 5
    test, held, train, rest = np.split(generator.permutation(len(x)), np.cumsum(sizes))
    only_x, only_y = (rows[:10_000] for rows in np.split(rest, [len(rest) // 2]))
    return Split(x[train], y[train], x[only_x], y[only_y], (x[held], y[held])), (x[test], y[test])


def split_table(file: Path, pairs: int, seed: int) -> tuple[Table, Pairs]:
    """A table's split and test pairs. `pairs` is an upper limit, and does not apply to the `SHIFTED` sets."""
    with np.load(file) as stored:
        x, y, groups = stored["x"], stored["y"], stored.get("groups")
    generator = np.random.default_rng(seed)
    if groups is not None:
        seen = np.isin(groups, generator.choice(np.unique(groups), PATIENTS, replace=False))
        test = generator.permutation(np.flatnonzero(~seen))[:500]
        return Table(x[seen], y[seen], x[:0], groups[seen]), (x[test], y[test])
    if file.stem in SHIFTED:
        now = DAYS + 60 * (seed % 3)
        past, future = np.s_[now - DAYS : now], np.s_[now : now + LATER_DAYS]
        return Table(x[past], y[past], x[:0], ordered=True), (x[future], y[future])
    test, train, rest = np.split(generator.permutation(len(x)), np.cumsum([min(500, int(0.3 * len(x))), pairs]))
    return Table(x[train], y[train], x[rest[:5000]]), (x[test], y[test])


def crps(percentiles: np.ndarray, y: np.ndarray) -> float:
    """Twice the mean pinball loss, in units of each target's standard deviation, averaged over the targets."""
    excess = y - percentiles
    pinball = excess * (PERCENTILES[:, None, None] - (excess < 0))
    return float((2 * pinball.mean((0, 1)) / y.std(0)).mean())


def in_standard_units(fit: Callable[[Split, int], Fitted]) -> Callable[[Split, int], Fitted]:
    """Let a method work on standardised columns, and report in the data's own units."""

    def wrapped(data: Split, seed: int) -> Fitted:
        xs, ys = np.vstack([data.x, data.x_unlabeled]), np.vstack([data.y, data.y_unlabeled])
        fx, fy = (lambda rows, of=of: (rows - of.mean(0)) / of.std(0) for of in (xs, ys))
        held = fx(data.validation[0]), fy(data.validation[1])
        inner = fit(Split(fx(data.x), fy(data.y), fx(data.x_unlabeled), fy(data.y_unlabeled), held), seed)
        return Fitted(
            lambda x, y: inner.log_prob(fx(x), fy(y)) - np.log(ys.std(0)).sum(),
            lambda x: ys.mean(0) + ys.std(0) * inner.interval(fx(x)),
        )

    return wrapped


def mixture_interval(shares: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Of Gaussian mixtures in standard units, by bisection.

    Args:
        shares: (components, rows).
        means: (components, rows, targets).
        deviations: (components, targets).
    """
    counts = shares.max(1) > 1e-5
    shares, means, deviations = shares[counts, :, None], means[counts], deviations[counts, None]
    ends, levels = np.zeros((2, *means.shape[1:])), np.array(LEVELS)[:, None, None]
    for step in 16 / 2 ** np.arange(16):
        ends += step * np.sign(levels - (shares * special.ndtr((ends[:, None] - means) / deviations)).sum(1))
    return ends


def best(candidates: Iterable[Fitted], data: Split) -> Fitted:
    return max(candidates, key=lambda fitted: np.nan_to_num(fitted.log_prob(*data.validation).mean(), nan=-np.inf))
