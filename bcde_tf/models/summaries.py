"""Summaries of anything that can draw y given x."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from bcde_tf import checks

VALUES_AT_ONCE = 2**23


def check_levels(q: ArrayLike) -> np.ndarray:
    return np.array([checks.real("q", level, 1) for level in np.ravel(q).tolist()]).reshape(np.shape(q))


def draws(
    sample: Callable[..., np.ndarray], x: np.ndarray, n_samples: int, seed: int, size: int
) -> Iterator[np.ndarray]:
    """`sample`'s draws of `size` values, for as many rows at a time as fit in memory."""
    count, seed = checks.integer("n_samples", n_samples), checks.random_seed(seed)
    step = max(1, VALUES_AT_ONCE // (count * size))
    return (sample(x[i : i + step], count, seed=(seed + i) % 2**32) for i in range(0, max(1, len(x)), step))


def quantiles(
    sample: Callable[..., np.ndarray], x: np.ndarray, q: ArrayLike, n_samples: int, seed: int, size: int
) -> np.ndarray:
    """Each quantile is one of the draws, so whole numbers stay whole."""
    levels, blocks = check_levels(q), draws(sample, x, n_samples, seed, size)
    return np.concatenate([np.quantile(block, levels, 0, method="inverted_cdf") for block in blocks], levels.ndim)
