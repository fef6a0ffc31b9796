"""Partial whitening of correlated columns, which a diagonal Gaussian fits badly. The paper has none.

Standardised rows are multiplied by W = R^(-degree / 2), where R is their correlation matrix. Degree 1 leaves them
uncorrelated. W is symmetric, so each new column stays as close to its old one as it can.
"""

from collections.abc import Sequence

import numpy as np

from bcde_tf import checks
from bcde_tf.likelihoods.base import Likelihood
from bcde_tf.likelihoods.gaussian import Gaussian
from bcde_tf.likelihoods.mixtures import GaussianMixture

MAX_COLUMNS = 4096
MIN_EIGENVALUE = 1e-4


def applies_to(likelihood: Likelihood) -> bool:
    return likelihood == Gaussian() or isinstance(likelihood, GaussianMixture)


def check(side: str, eligible: np.ndarray) -> None:
    if not eligible.any():
        raise ValueError(f"whitening needs columns of {side} with the plain 'gaussian' likelihood")
    if len(eligible) > MAX_COLUMNS:
        raise ValueError(f"whitening takes up to {MAX_COLUMNS:,} values, and {side} has {len(eligible):,}")


def fit(
    arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray, columns: np.ndarray, degree: float
) -> tuple[np.ndarray, float]:
    """W, which leaves the columns outside the mask `columns` as they are, and ln det W."""
    size, count = int(columns.sum()), sum(map(len, arrays))
    blocks = ((block - shift)[:, columns] / scale[columns] for array in arrays for _, block in checks.blocks(array))
    # As if there were one uncorrelated row more for every ten columns, since few rows leave R nearly singular.
    prior = size / 10
    correlation = (sum(rows.T @ rows for rows in blocks) + prior * np.eye(size)) / (count + prior)
    values, vectors = np.linalg.eigh(correlation)
    gains = np.maximum(values, MIN_EIGENVALUE) ** (-degree / 2)
    matrix = np.eye(len(columns), dtype=np.float32)
    matrix[np.ix_(columns, columns)] = vectors * gains @ vectors.T
    return matrix, float(np.log(gains).sum())
