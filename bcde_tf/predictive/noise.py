"""Noise that all rows share, so that no answer depends on a row's place. It is far more even than random numbers."""

import functools
import warnings

import numpy as np
from scipy import special
from scipy.stats import qmc

MAX_MATCHED = 64


@functools.lru_cache(256)
def uniforms(count: int, size: int, seed: int) -> np.ndarray:
    """A scrambled Sobol sequence, (count, size), whose every column has the middle of each of `count` strata."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        points = qmc.Sobol(max(1, min(size, qmc.Sobol.MAXDIM)), seed=seed).random(count)
    ranks = points.argsort(0).argsort(0)
    # Beyond the sequence's last dimension, its columns repeat.
    return (ranks[:, np.arange(size) % ranks.shape[1]] + 0.5) / count


@functools.lru_cache(256)
def normals(count: int, size: int, seed: int) -> np.ndarray:
    """Standard normals in opposite pairs, (count, size), for an even count of at least 4.

    Each column has a variance of exactly 1, and as many of the first columns as the count allows are uncorrelated.
    """
    half = special.ndtri(uniforms(count // 2, size, seed))
    step = min(count // 2 - 1, MAX_MATCHED)
    for start in range(0, size, step):
        basis, triangle = np.linalg.qr(half[:, start : start + step])
        half[:, start : start + step] = basis * np.where(np.diag(triangle) < 0, -1, 1) * np.sqrt(count / 2)
    return np.vstack([half, -half])
