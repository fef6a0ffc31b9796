"""The five sets, and how each is split."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

SETS = {
    "fsdd": "Spoken digits, 64 → 64",
    "mfeat": "Two views of digits, 76 → 64",
    "landsat": "Satellite patches, 12 → 24",
    "pendigits": "Pen strokes, 8 → 8",
    "gas_turbine": "Gas turbine, 9 → 2",
}
MAX_TEST_ROWS, MAX_UNPAIRED = 1000, 10_000
LEVELS = (0.05, 0.95)
Pairs = tuple[np.ndarray, np.ndarray]


class Split(NamedTuple):
    """All that a method may learn from."""

    x: np.ndarray
    y: np.ndarray
    x_unlabeled: np.ndarray
    y_unlabeled: np.ndarray
    validation: Pairs


class Fitted(NamedTuple):
    """ln p(y | x) of each pair, and the `LEVELS` quantiles of each value, (2, n, targets)."""

    log_prob: Callable[[np.ndarray, np.ndarray], np.ndarray]
    interval: Callable[[np.ndarray], np.ndarray]


def split(name: str, pairs: int, seed: int) -> tuple[Split, Pairs]:
    """The split and the test pairs. A fifth of the pairs validate, and no row gives both an unpaired x and a y."""
    generator, sides = np.random.default_rng(seed), []
    with np.load(Path(__file__).with_name("data") / f"{name}.npz") as stored:
        for values in (stored["x"], stored["y"]):
            # On whole numbers a density could grow without limit, so each is spread over its unit cell.
            sides.append(values + (generator.uniform(-0.5, 0.5, values.shape) if values.dtype.kind in "iu" else 0.0))
    x, y = (side.astype(np.float64) for side in sides)
    sizes = min(MAX_TEST_ROWS, len(x) // 5), pairs // 5, pairs - pairs // 5
    test, held, train, rest = np.split(generator.permutation(len(x)), np.cumsum(sizes))
    only_x, only_y = (rows[:MAX_UNPAIRED] for rows in np.split(rest, [len(rest) // 2]))
    return Split(x[train], y[train], x[only_x], y[only_y], (x[held], y[held])), (x[test], y[test])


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


def best(candidates: Iterable[Fitted], data: Split) -> Fitted:
    return max(candidates, key=lambda fitted: np.nan_to_num(fitted.log_prob(*data.validation).mean(), nan=-np.inf))
