"""Calibration: how far to stretch each column's distribution about its mean, so that it suits the left-out pairs."""

import numpy as np

from bcde_tf.estimator.baseline.cross_fitting import pinball
from bcde_tf.estimator.validation import Blend, CrossValidation
from bcde_tf.predictive.components import Components, Family
from bcde_tf.predictive.marginals import Pooled
from bcde_tf.predictive.mixture import Batch

STRETCHES = np.geomspace(0.5, 8, 65)
LEVELS = np.array([0.05, 0.1, 0.9, 0.95])
ROWS_TO_NARROW, ROWS_TO_WIDEN, ROWS_TO_DIFFER = 100, 15, 60
"""With this many rows, a stretch goes halfway from 1 to what they suggest, and a column's halfway from the others'.

Narrowing takes more, since the left-out pairs also chose the members, and so flatter them.
"""


def choose_stretch(validation: CrossValidation, blend: Blend) -> np.ndarray:
    links = validation.template.links
    losses = np.zeros((len(STRETCHES), len(links)))
    for batch in validation.batches(blend):
        losses += validation.weights[batch.rows] @ _losses(batch, validation.y[batch.rows])
    left_out = validation.left_out
    rows = validation.weights[left_out] @ ~np.isnan(validation.y[left_out])
    stretch = np.ones(len(links))
    # The two sorts of column have losses that cannot be added.
    for columns in (links.discrete, ~links.discrete & links.varies):
        if columns.any():
            stretch[columns] = shrunk_best(losses[:, columns], rows[columns])
    return stretch


def shrunk_best(losses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each column's best stretch, drawn towards the best for all columns, and then towards 1."""
    columns = len(rows)
    own = np.log(STRETCHES[losses.argmin(0)])
    pooled = np.log(STRETCHES[losses.sum(1).argmin()])
    log_stretch = pooled + (own - pooled) * rows / (rows + ROWS_TO_DIFFER * np.sqrt(columns - 1) + 1e-9)
    pooled_rows = rows * np.sqrt(columns)
    prior_rows = np.where(log_stretch < 0, ROWS_TO_NARROW, ROWS_TO_WIDEN)
    return np.exp(log_stretch * pooled_rows / (pooled_rows + prior_rows))


def _losses(batch: Batch, y: np.ndarray) -> np.ndarray:
    """(stretches, rows, columns), with 0 for a value that is not scored."""
    links = batch.mixture.links
    cells = links.cells(y)
    losses = np.zeros((len(STRETCHES), *y.shape))
    for columns, mixtures in Pooled.of_columns(batch.emissions()).by_family():
        if mixtures.family == Family.LOGISTIC:
            found = _log_losses(mixtures, cells.low[:, columns].ravel(), cells.high[:, columns].ravel())
        else:
            found = _pinball_losses(mixtures, links.transform(y)[:, columns].ravel())
        losses[:, :, columns] = found.reshape(len(STRETCHES), len(y), -1)
    return np.where(np.isnan(cells.low), 0, losses)


def _log_losses(mixtures: Components, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Of discrete values, whose cells have those edges."""
    mean = mixtures.mean()
    low, high = (np.nan_to_num(edge, posinf=1e9, neginf=-1e9) - mean for edge in (low, high))
    masses = [mixtures.cdf(mean + high / stretch) - mixtures.cdf(mean + low / stretch) for stretch in STRETCHES]
    return -np.log(np.maximum(masses, 1e-5))


def _pinball_losses(mixtures: Components, transformed: np.ndarray) -> np.ndarray:
    """Of the outer quantiles, in standard deviations."""
    mean, deviation = mixtures.moments()
    quantiles = mixtures.quantile(np.tile(LEVELS[:, None], len(mean)))
    excess = (transformed - mean) - STRETCHES[:, None, None] * (quantiles - mean)
    return pinball(excess / deviation, LEVELS[:, None]).sum(1)
