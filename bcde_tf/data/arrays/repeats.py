"""Weights and repeated pairs, which mean the same. Folds divide repeats that are observations, and keep copies whole.

A fold that trains on a copy of its left-out pair would seem to know it. But one that leaves out every "yes" of a table
of counts would seem to know nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

MANY_COPIES = 0.1
"""As a share of the pairs. Fewer hardly change the left-out error."""
MAX_ROWS, MAX_VALUES = 10_000, 2**24


class Weighted(NamedTuple):
    """Numbers of rows, which may repeat, and a weight for each."""

    rows: np.ndarray
    weights: np.ndarray


def repeated(weights: np.ndarray, columns: int) -> Weighted:
    """A row of weight n as n rows. If that would be very many, each stands for several."""
    most = min(MAX_ROWS, MAX_VALUES // columns)
    counts = np.maximum(1, weights * min(1, most / max(weights.sum(), 1))).astype(int)
    return Weighted(np.repeat(np.arange(len(weights)), counts), np.repeat(weights / counts, counts))


def merged(
    x: np.ndarray, y: np.ndarray, labels: Sequence[np.ndarray], weights: np.ndarray, categories: Sequence[int]
) -> Weighted | None:
    """The first row of each distinct pair, with its copies' weights. None if equal pairs are few, or are no copies.

    Args:
        labels: A copy has its pair's labels too.
        categories: The columns of x that hold levels.
    """
    if _repeats([y]) < MANY_COPIES * len(y):
        return None
    which = _numbered([x, y, *labels])
    first = np.unique(which, return_index=True)[1]
    repeats = len(y) - len(first)
    if repeats < MANY_COPIES * len(y):
        return None
    x, y, labels = x[first], y[first], [each[first] for each in labels]
    if _repeats([x, *labels]) > MANY_COPIES * len(x):
        # Settings were measured again. Their outcomes may be equal if they are coarse.
        are_observations = _repeats([y]) >= len(y) / 2
    else:
        are_observations = _recurs(x, categories, min(repeats / 2, MANY_COPIES * len(x)))
    return None if are_observations else Weighted(first, np.bincount(which, weights))


def _recurs(x: np.ndarray, categories: Sequence[int], many: float) -> bool:
    """Whether new rows will have these same x: if a level or a lone code names each, or if their values are coarse."""
    distinct = len(x) - _repeats([x])
    named = any(len(np.unique(x[:, column])) >= (1 - MANY_COPIES) * distinct for column in categories)
    is_a_code = x.shape[1] == 1 and not (x % 1 > 0).any()
    by_chance = _repeats([np.random.default_rng(0).permuted(x, axis=0)])
    return named or is_a_code or by_chance >= many


def _numbered(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Equal rows get one number, counting up in the order of the rows."""
    table = pd.concat([pd.DataFrame(part) for part in parts], axis=1, ignore_index=True)
    return pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]


def _repeats(parts: Sequence[np.ndarray]) -> int:
    """How many rows equal an earlier one."""
    return len(parts[0]) - 1 - int(_numbered(parts).max())
