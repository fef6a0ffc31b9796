"""What one member says of some rows' y at each of its draws of z, and how that changes once targets are known.

Given z the member's own *coordinates* are independent, and each has a small mixture. A row's transformed values are

    offset + factor * (coordinates @ unmixing),

where the unmixing undoes any whitening. It sums several coordinates, each from any of its components. So wherever the
sum matters, the draw also fixes the choice of component, and the whitened columns are then jointly Gaussian.
"""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np

from bcde_tf.predictive import whitened
from bcde_tf.predictive.components import STANDARD_VARIANCE, Family, log_mass, log_sum_exp
from bcde_tf.predictive.links import Cells
from bcde_tf.predictive.whitened import Whitening

NEVER = -1e30
"""The log-weight of a component that a column does not have."""


class Mixtures(NamedTuple):
    """A mixture for each row, column and draw of z. Each array is (rows, columns, components, draws)."""

    loc: np.ndarray
    scale: np.ndarray
    log_weight: np.ndarray

    def of_columns(self, columns: np.ndarray | slice) -> Self:
        return type(self)(self.loc[:, columns], self.scale[:, columns], self.log_weight[:, columns])

    @property
    def single(self) -> bool:
        return self.loc.shape[2] == 1

    def mean(self) -> np.ndarray:
        """(rows, columns, draws)."""
        return self.loc[:, :, 0] if self.single else (np.exp(self.log_weight) * self.loc).sum(2)

    def pick(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The location and the scale of the component that each uniform number falls in, (rows, columns, draws)."""
        loc, scale = self.loc[:, :, 0], self.scale[:, :, 0]
        passed = 0.0
        for k in range(1, self.loc.shape[2]):
            passed = passed + np.exp(self.log_weight[:, :, k - 1])
            falls_later = (uniforms > passed) & (self.log_weight[:, :, k] > NEVER / 2)
            loc = np.where(falls_later, self.loc[:, :, k], loc)
            scale = np.where(falls_later, self.scale[:, :, k], scale)
        return loc, scale


@dataclasses.dataclass(frozen=True)
class Emission:
    """The module's formula.

    Attributes:
        family: That of each column's components.
        offset, factor: (rows, columns).
        log_weight: That of each draw, (rows, draws).
        uniforms: They pick the components of the whitened columns, (rows or 1, those columns, draws).
        known: In rows that know only some of the whitened columns: those, less the offset and over the factor.
    """

    coordinates: Mixtures
    family: np.ndarray
    offset: np.ndarray
    factor: np.ndarray
    log_weight: np.ndarray
    whitening: Whitening
    uniforms: np.ndarray
    known: np.ndarray | None = None

    @property
    def draws(self) -> int:
        return self.log_weight.shape[1]

    def stretched(self, centre: np.ndarray, stretch: np.ndarray) -> Self:
        """With each value that many times as far from the centre."""
        return dataclasses.replace(self, offset=centre + stretch * (self.offset - centre), factor=self.factor * stretch)

    def reweighted(self, log_factor: np.ndarray | float) -> Self:
        return dataclasses.replace(self, log_weight=self.log_weight + log_factor)

    def given(self, cells: Cells, rounded: np.ndarray) -> Self:
        """Each draw weighs as much more as it makes the known targets likely, so the weights sum to their density.

        Points have no density. Their member has weighted its draws by their likelihood already.
        """
        low, high = ((edge - self.offset) / self.factor for edge in cells)
        scored = ~np.isnan(low)
        log_density = -np.where(scored & ~rounded, np.log(self.factor), 0).sum(1, keepdims=True)

        independent = scored.any(0) & (self.family != Family.POINT)
        independent[self.whitening.columns] = False
        if (columns := independent & ~rounded).any():
            log_density = log_density + self._log_density(columns, low[:, columns])
        for family in (Family.LOGISTIC, Family.GAUSSIAN):
            if (columns := independent & rounded & (self.family == family)).any():
                log_density = log_density + self._log_mass(columns, low[:, columns], high[:, columns], family)

        columns, unmixing = self.whitening
        knows_all = scored[:, columns].all(1, keepdims=True)
        if len(columns) and knows_all.any():
            coordinates = np.where(knows_all, low[:, columns], np.nan) @ np.linalg.inv(unmixing)
            log_jacobian = np.where(knows_all, -np.linalg.slogdet(unmixing)[1], 0)
            log_density = log_density + self._log_density(columns, coordinates) + log_jacobian
        known = np.where(knows_all, np.nan, low[:, columns])
        if not np.isnan(known).all():
            log_density = log_density + whitened.condition(unmixing, *self._picked(), known).log_density
        return dataclasses.replace(self, known=known, log_weight=self.log_weight + log_density)

    def _log_density(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        own = self.coordinates.of_columns(columns)
        points = np.nan_to_num(values).clip(-1e12, 1e12).astype(np.float32)[..., None, None]
        each = -0.5 * np.square((points - own.loc) / own.scale) - np.log(own.scale * math.sqrt(2 * math.pi))
        return _total(own, each, ~np.isnan(values))

    def _log_mass(self, columns: np.ndarray, low: np.ndarray, high: np.ndarray, family: Family) -> np.ndarray:
        own, scored = self.coordinates.of_columns(columns), ~np.isnan(low)
        first, last = ((np.where(scored, edge, 0)[..., None, None] - own.loc) / own.scale for edge in (low, high))
        return _total(own, log_mass(first, last, family), scored)

    def marginals(self) -> Mixtures:
        """Of each transformed value by itself."""
        loc, scale, log_weight = self._unmixed() if len(self.whitening.columns) else self.coordinates
        if not self.offset.any() and (self.factor == 1).all():
            return Mixtures(loc, scale, log_weight)
        offset, factor = (part.astype(np.float32)[..., None, None] for part in (self.offset, self.factor))
        return Mixtures(offset + factor * loc, factor * scale, log_weight)

    def _unmixed(self) -> Mixtures:
        """A column's own coordinate, which weighs most, keeps all its components. The others have the picked ones."""
        columns, unmixing = self.whitening
        loc, scale = self.coordinates.loc.copy(), self.coordinates.scale.copy()
        picked_loc, picked_scale = self._picked()
        matrix = unmixing.T.astype(np.float32)
        of_own = np.diag(matrix)[:, None, None]
        of_others = matrix - np.diag(np.diag(matrix))
        loc[:, columns] = of_own * loc[:, columns] + (of_others @ picked_loc)[:, :, None]
        others_variance = (np.square(of_others) @ np.square(picked_scale))[:, :, None]
        scale[:, columns] = np.sqrt(np.square(of_own * scale[:, columns]) + others_variance)
        if self.known is not None and len(rows := np.flatnonzero(~np.isnan(self.known).all(1))):
            conditional = whitened.condition(unmixing, picked_loc, picked_scale, self.known, with_deviation=True)
            loc[np.ix_(rows, columns)] = conditional.mean[rows, :, None]
            scale[np.ix_(rows, columns)] = conditional.deviation[rows, :, None]
        return Mixtures(loc, scale, self.coordinates.log_weight)

    def weighted_mean(self) -> np.ndarray:
        """The sum over the draws of each one's weight times its mean, (rows, columns), with no target known."""
        columns, unmixing = self.whitening
        weight = np.exp(self.log_weight)[:, None]
        total = np.vecdot(weight.astype(np.float32), self.coordinates.mean()).astype(np.float64)
        total[:, columns] = total[:, columns] @ unmixing
        return weight.sum(-1) * self.offset + self.factor * total

    def weighted_squares(self, centre: np.ndarray) -> np.ndarray:
        """Likewise of each draw's mean squared distance from the centre."""
        loc, scale, log_weight = self.marginals()
        within = np.square(scale) * STANDARD_VARIANCE[self.family][:, None, None]
        weight = np.exp(log_weight + self.log_weight[:, None, None])
        return (weight * (within + np.square(loc - centre[..., None, None]))).sum((2, 3))

    def sample(self, rows: np.ndarray, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Transformed values at each of these pairs of a row and a draw of z, (pairs, columns)."""
        columns, unmixing = self.whitening
        shape = len(rows), len(self.family)
        uniforms = generator.random(shape)
        if self.known is not None:
            # The draw was weighted with these components.
            is_conditional = ~np.isnan(self.known[rows]).all(1, keepdims=True)
            fixed = self.uniforms[rows % len(self.uniforms), :, draws]
            uniforms[:, columns] = np.where(is_conditional, fixed, uniforms[:, columns])
        at_pairs = Mixtures(*(part[rows, :, :, draws][..., None] for part in self.coordinates))
        loc, scale = at_pairs.pick(uniforms[..., None])
        logistic, gaussian = generator.logistic(size=shape), generator.standard_normal(shape)
        values = loc[..., 0] + scale[..., 0] * np.choose(self.family, [gaussian, logistic, 0.0])
        if self.known is None:
            values[:, columns] = values[:, columns] @ unmixing
        else:
            # A free sample, moved as its mean would be, is a conditional sample.
            moved = whitened.condition(unmixing, values[:, columns, None], scale[:, columns], self.known[rows])
            values[:, columns] = moved.mean[..., 0]
        return self.offset[rows] + self.factor[rows] * values

    def _picked(self) -> tuple[np.ndarray, np.ndarray]:
        return self.coordinates.of_columns(self.whitening.columns).pick(self.uniforms)


def _total(mixtures: Mixtures, log_likelihoods: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """From each component's log-likelihood to each draw's, over the columns that are scored."""
    by_column = log_likelihoods[:, :, 0] if mixtures.single else log_sum_exp(log_likelihoods + mixtures.log_weight, 2)
    return np.where(scored[..., None], by_column, 0).sum(1, dtype=np.float64)
