"""The shares of several predictors, from what they made of left-out rows."""

import numpy as np
from scipy import optimize, special

BAGS = 20
MIN_SHARE = 0.02
PRIOR_ROWS = 10
ITERATIONS = 200
IMPLAUSIBLE = 3
"""The standard errors behind the best predictor from which the prior gives another nothing."""


def by_least_squares(products: np.ndarray) -> np.ndarray:
    """The shares s that make the sum of s @ product @ s least, for products (rows, predictors, predictors).

    They are averaged over a Bayesian bootstrap of the rows.
    """
    size, found = products.shape[1], []
    for row_weights in np.random.default_rng(0).exponential(size=(BAGS, len(products))):
        gram = np.tensordot(row_weights, products, 1)
        values, axes = np.linalg.eigh(gram / (np.diag(gram).min() + 1e-12))
        root = (axes * np.sqrt(values.clip(0) + 1e-6)).T
        # A last, heavy equation holds the sum of the shares to 1.
        shares, _ = optimize.nnls(np.vstack([root, np.full(size, 100.0)]), np.r_[np.zeros(size), 100])
        found.append(shares)
    return pruned(np.mean(found, 0))


def crps_products(quantiles: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A mixture's CRPS is quadratic in its shares, with these as the products of `by_least_squares`.

    Args:
        quantiles: Evenly spread ones, (predictors, levels, rows, targets).
    """
    cell_weights = np.where(np.isnan(y), 0, weights[:, None]) / np.maximum(np.nanstd(y, 0), 1e-300)

    def mean_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (abs(first[:, None] - second).mean((0, 1)) * cell_weights).sum(-1)

    to_truth = np.array([mean_distance(each, np.nan_to_num(y)[None]) for each in quantiles])
    between = np.array([[mean_distance(first, second) for first in quantiles] for second in quantiles])
    return np.moveaxis((to_truth[:, None] + to_truth - between) / 2, -1, 0)


def by_likelihood(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From ln p of each row, (predictors, rows): by EM, drawn towards equal shares among the plausible predictors."""
    best = scores[np.argmax(scores @ weights)]
    plausible = np.array([not is_behind(each, best, IMPLAUSIBLE) for each in scores])
    prior_rows = np.where(plausible, PRIOR_ROWS / plausible.sum(), 0)
    shares = np.full(len(scores), 1 / len(scores))
    for _ in range(ITERATIONS):
        responsibilities = special.softmax(scores + np.log(shares + 1e-300)[:, None], 0)
        shares = (responsibilities @ weights + prior_rows) / (weights.sum() + PRIOR_ROWS)
    return pruned(shares)


def pruned(shares: np.ndarray) -> np.ndarray:
    """Without those that are too small to pay for their time."""
    shares = np.where(shares < min(MIN_SHARE * shares.sum(), shares.max()), 0, shares)
    return shares / shares.sum()


def is_behind(scores: np.ndarray, others: np.ndarray, standard_errors: float) -> bool:
    """On the rows that both have."""
    rows = min(len(scores), len(others))
    gaps = others[:rows] - scores[:rows]
    return bool(gaps.mean() > standard_errors * gaps.std() / np.sqrt(rows))
