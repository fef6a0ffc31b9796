"""The rows that each of the estimator's BCDEs trains on."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.estimator.plan import Candidate
from bcde_tf.models.member import model_inputs, model_targets
from bcde_tf.predictive.members import Context

HINT_NOISE = 0.05
REPEATS = 4
"""Weighted pairs are resampled to this many times their number."""
MAX_VALIDATION_PAIRS = 2000


class DataWithBlanks(SemiSupervisedData):
    allows_blanks = True


class Job(NamedTuple):
    """A BCDE to train, and its pairs by their numbers.

    Where the `held` ones are trained on too, they choose no weights.
    """

    candidate: Candidate
    train: np.ndarray
    held: np.ndarray


@dataclasses.dataclass(frozen=True)
class TrainingSets:
    """All rows, from which each job takes its own.

    Attributes:
        pairs, unpaired_x: Their contexts.
        y, transformed: The pairs' targets as networks see them, and the same dequantised and transformed.
        unpaired_y: As a BCDE of y itself sees it.
    """

    pairs: Context
    y: np.ndarray
    transformed: np.ndarray
    weights: np.ndarray
    unpaired_x: Context
    unpaired_y: np.ndarray

    @property
    def has_unpaired(self) -> bool:
        return len(self.unpaired_x.x) + len(self.unpaired_y) > 0

    def of(self, job: Job, hints: int) -> SemiSupervisedData:
        residual, inputs = job.candidate.residual, self.pairs.x.shape[1] + hints
        x = model_inputs(self.pairs, residual, inputs)
        y = model_targets(self.pairs, residual, self.y, self.transformed)
        x_unlabeled, y_unlabeled = model_inputs(self.unpaired_x, residual, inputs), self.unpaired_y
        if residual and hints:
            # Without this, a hint that hardly varies would be standardised into the number of its fold.
            for rows in (x, x_unlabeled):
                rows[:, -hints:] += np.random.default_rng(0).normal(0, HINT_NOISE, (len(rows), hints))

        # Where a BCDE may not see unpaired rows, the pairs' own halves stand in, which keeps the compiled step.
        if not job.candidate.unpaired:
            x_unlabeled = x[job.train[: len(x_unlabeled)]]
        # An unpaired y has no baseline, and so no residual.
        if not job.candidate.unpaired or residual:
            y_unlabeled = y[job.train[: len(y_unlabeled)]]

        train = self._resampled(job.train, REPEATS)
        held = self._resampled(job.held[:: 1 + len(job.held) // MAX_VALIDATION_PAIRS], 1)
        unpaired: dict[str, Any] = {"x_unlabeled": _not_one(x_unlabeled), "y_unlabeled": _not_one(y_unlabeled)}
        return DataWithBlanks(x[train], y[train], **unpaired, validation=(x[held], y[held]), keep_wild=True)

    def _resampled(self, rows: np.ndarray, times: int) -> np.ndarray:
        """Each row as often as its weight says, by systematic resampling."""
        weights = self.weights[rows]
        if np.ptp(weights) == 0:
            return rows
        count = times * len(rows)
        return rows[np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(count) + 0.5) / count)]


def _not_one(rows: np.ndarray) -> np.ndarray:
    """A batch needs two rows."""
    return rows.repeat(2, 0) if len(rows) == 1 else rows
