"""Ridge regression with correlated noise: the cheap model that a density of images or series has to beat."""

import math

import numpy as np
from scipy import linalg, stats
from sklearn.linear_model import RidgeCV

from bcde_tf import SemiSupervisedData


def flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), math.prod(rows.shape[1:])).astype(float)


class CorrelatedRidge:
    """Its noise is logistic along the principal axes of all training y.

    The penalty is chosen by leaving out one pair at a time, and the noise's spreads on validation. The density of bytes
    plus uniform noise bounds their mass from below.
    """

    def __init__(self, data: SemiSupervisedData, seed: int) -> None:
        self._rounded, self._generator = data.y.dtype == np.uint8, np.random.default_rng(seed)
        x, y = flat(data.x), flat(data.y)
        # Pixels share a unit, and other values may not.
        self._x_unit = 1.0 if self._rounded else x.std(0) + 1e-12
        penalties = np.logspace(2, 9, 15) if self._rounded else np.logspace(-3, 6, 19)
        self._model = RidgeCV(penalties).fit(x / self._x_unit, y)
        every_y = np.concatenate([flat(rows) for rows in data.training_rows("y")])
        self._axes = linalg.eigh(np.cov(every_y.T), driver="evd")[1]
        self._scale = abs(self._along_axes(*data.validation)).mean(0) / (2 * math.log(2))
        self._deviation = np.sqrt(np.square(flat(data.validation[1]) - self.predict(data.validation[0])).mean(0))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._model.predict(flat(x) / self._x_unit)

    def loss(self, x: np.ndarray, y: np.ndarray) -> float:
        return -float(stats.logistic.logpdf(self._along_axes(x, y), scale=self._scale).sum(1).mean())

    def error(self, x: np.ndarray, y: np.ndarray) -> float:
        return float(np.sqrt(np.square(flat(y) - self.predict(x)).mean()))

    def crps(self, x: np.ndarray, y: np.ndarray) -> float:
        """Each value is a sum over many axes, and so Gaussian.

        It gets the deviation of its own validation residuals.
        """
        z = (flat(y) - self.predict(x)) / self._deviation
        each = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / math.sqrt(math.pi)
        return float((self._deviation * each).mean())

    def _along_axes(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        noise = self._generator.uniform(-0.5, 0.5, flat(y).shape) if self._rounded else 0
        return (flat(y) + noise - self.predict(x)) @ self._axes
