"""Pairs that are copies of each other. A fold that trains on a copy of its left-out pair would seem to know it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

MANY_COPIES = 0.1
"""As a share of the pairs. Fewer hardly change the left-out error."""


class Merged(NamedTuple):
    """The first row of each distinct pair, and the sum of its copies' weights."""

    rows: np.ndarray
    weights: np.ndarray


def merged(x: np.ndarray, y: np.ndarray, labels: Sequence[np.ndarray], weights: np.ndarray) -> Merged | None:
    """None if copies are few, or if equal pairs are what coarse values give. A copy has its pair's `labels` too."""
    if _copies([y]) < MANY_COPIES * len(y) or (copies := _copies([x, y, *labels])) < MANY_COPIES * len(y):
        return None
    shuffled = [np.random.default_rng(i).permuted(part, axis=0) for i, part in enumerate([x, y, *labels])]
    # An x that comes with several y is a setting that was measured again, and its equal outcomes are no copies.
    if _copies(shuffled) > copies / 2 or len(x) - _copies([x, *labels]) < 0.9 * (len(x) - copies):
        return None
    which = _numbered([x, y, *labels])
    return Merged(np.unique(which, return_index=True)[1], np.bincount(which, weights))


def _numbered(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Equal rows get one number, counting up in the order of the rows."""
    table = pd.concat([pd.DataFrame(part) for part in parts], axis=1, ignore_index=True)
    return pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]


def _copies(parts: Sequence[np.ndarray]) -> int:
    return len(parts[0]) - 1 - int(_numbered(parts).max())
