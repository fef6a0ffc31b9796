"""Shares of several predictors, from what they made of left-out rows."""

import numpy as np
from scipy import optimize, special

BAGS = 20
MIN_SHARE = 0.02
PRIOR_ROWS = 10


def by_squares(products: np.ndarray) -> np.ndarray:
    """The shares s that make the sum of s @ product @ s least, averaged over reweighted rows. (rows, size, size)."""
    size, found = products.shape[1], []
    for counts in np.random.default_rng(0).exponential(size=(BAGS, len(products))):
        gram = np.tensordot(counts, products, 1)
        values, axes = np.linalg.eigh(gram / (np.diag(gram).min() + 1e-12))
        root = (axes * np.sqrt(values.clip(0) + 1e-6)).T
        # The last row holds the sum of the shares to 1.
        found.append(optimize.nnls(np.r_[root, np.full((1, size), 100.0)], np.r_[np.zeros(size), 100])[0])
    return pruned(np.mean(found, 0))


def by_crps(quantiles: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From even quantiles, (predictors, levels, rows, targets). A mixture's CRPS is quadratic in its shares."""
    counts = ~np.isnan(y) * weights[:, None] / np.maximum(np.nanstd(y, 0), 1e-300)
    misses = (abs(quantiles - np.nan_to_num(y)).mean(1) * counts).sum(-1)
    apart = np.array([[(abs(a[:, None] - b).mean((0, 1)) * counts).sum(-1) for a in quantiles] for b in quantiles])
    return by_squares(np.moveaxis(misses[:, None] + misses - apart, -1, 0) / 2)


def by_likelihood(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From ln p of each row, (predictors, rows): by EM, drawn towards equal shares among the good predictors."""
    shares, best = np.full(len(scores), 1 / len(scores)), scores[np.argmax(scores @ weights)]
    plausible = np.array([not is_behind(each, best, 3) for each in scores])
    for _ in range(200):
        claims = special.softmax(scores + np.log(shares + 1e-300)[:, None], 0) @ weights
        shares = (claims + PRIOR_ROWS * plausible / plausible.sum()) / (weights.sum() + PRIOR_ROWS)
    return pruned(shares)


def pruned(shares: np.ndarray) -> np.ndarray:
    shares = np.where(shares < min(MIN_SHARE * shares.sum(), shares.max()), 0, shares)
    return shares / shares.sum()


def is_behind(scores: np.ndarray, others: np.ndarray, standard_errors: float) -> bool:
    """On the rows that both have."""
    gap = others[: len(scores)] - scores[: len(others)]
    return bool(gap.mean() > standard_errors * gap.std() / np.sqrt(len(gap)))
