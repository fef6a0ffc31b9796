"""Summaries of anything that can draw y given x."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bcde_tf import checks

VALUES_AT_ONCE = 2**23


def quantiles(
    sample: Callable[..., np.ndarray], x: np.ndarray, q: ArrayLike, n_samples: int, seed: int, size: int
) -> np.ndarray:
    """Quantiles of `sample`'s draws of `size` values. Each is one of the draws, so whole numbers stay whole."""
    levels = np.array([checks.real("q", level, 1) for level in np.ravel(q).tolist()]).reshape(np.shape(q))
    count, seed = checks.integer("n_samples", n_samples), checks.random_seed(seed)
    step = max(1, VALUES_AT_ONCE // (count * size))
    blocks = (sample(x[i : i + step], count, seed=(seed + i) % 2**32) for i in range(0, max(1, len(x)), step))
    return np.concatenate([np.quantile(draws, levels, 0, method="inverted_cdf") for draws in blocks], levels.ndim)
