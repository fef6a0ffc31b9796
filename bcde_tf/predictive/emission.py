"""What one member says of some rows' latents, at each of its draws of z, and how that changes once targets are known.

Given z the member's own coordinates are independent, and each has a small mixture. A row's latents are

    offset + factor * (coordinates @ unmixing),

where the unmixing undoes any whitening. It sums several coordinates, each from either of its components.
So wherever the sum matters, the draw also fixes the choice of component, and the whitened latents are jointly Gaussian.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from bcde_tf.models.decoding import NEVER
from bcde_tf.predictive.components import log_mass, log_sum_exp

VALUES_AT_ONCE = 2**21
Cells = tuple[np.ndarray, np.ndarray]
"""The latents between which the known targets lie, (rows, columns), as `Links.cells` gives them."""


class Whitening(NamedTuple):
    """The columns that are mixed, and the matrix that gives their latents from the coordinates."""

    columns: np.ndarray
    unmixing: np.ndarray


@dataclasses.dataclass(frozen=True)
class Emission:
    """The module's formula.

    Attributes:
        loc, scale, log_weight: (rows, columns, components, draws).
        offset, factor: (rows, columns).
        log_prior: The weight of each draw, (rows, draws).
        chance: Uniform numbers that pick the components of whitened columns, (rows or 1, those columns, draws).
        coarse: For each column, whether its components are logistics.
        known: The whitened columns' known latents, with NaN for the others.
    """

    loc: np.ndarray
    scale: np.ndarray
    log_weight: np.ndarray
    offset: np.ndarray
    factor: np.ndarray
    log_prior: np.ndarray
    coarse: np.ndarray
    whitening: Whitening
    chance: np.ndarray
    known: np.ndarray | None = None

    def widened(self, centre: np.ndarray, width: np.ndarray) -> Self:
        return dataclasses.replace(self, offset=centre + width * (self.offset - centre), factor=self.factor * width)

    def weighed(self, log_weight: np.ndarray | float) -> Self:
        return dataclasses.replace(self, log_prior=self.log_prior + log_weight)

    def given(self, cells: Cells, rounded: np.ndarray) -> Self:
        """Each draw weighs as much more as it makes the known targets likely, so the weights sum to their density."""
        low, high = ((edge - self.offset) / self.factor for edge in cells)
        scored, mixed = ~np.isnan(low), self.whitening.columns
        total = -np.where(scored & ~rounded, np.log(self.factor), 0).sum(1, keepdims=True)
        free = scored.any(0) & ~np.isin(np.arange(len(rounded)), mixed)
        for columns in (free & ~rounded, free & rounded & self.coarse, free & rounded & ~self.coarse):
            if columns.any():
                edges = low[:, columns], high[:, columns] if rounded[columns][0] else None
                total = total + self._log_likelihood(columns, *edges)
        whole = scored[:, mixed].all(1, keepdims=True)
        if len(mixed) and whole.any():
            coordinates = np.where(whole, low[:, mixed], np.nan) @ np.linalg.inv(self.whitening.unmixing)
            total = total + self._log_likelihood(mixed, coordinates) - whole * self._log_determinant()
        result = dataclasses.replace(self, known=(partly := np.where(whole, np.nan, low[:, mixed])))
        if len(mixed) and not np.isnan(partly).all():
            total = total + result._gaussian(*self._picked(), spread=False).log_density
        return result.weighed(total)

    def _log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.whitening.unmixing)[1])

    def _log_likelihood(self, columns: np.ndarray, low: np.ndarray, high: np.ndarray | None = None) -> np.ndarray:
        """Of coordinates at `low`, or between it and `high`, summed over the columns where they are not NaN."""
        loc, scale, scored = self.loc[:, columns], self.scale[:, columns], ~np.isnan(low)
        if high is None:
            errors = (np.nan_to_num(low).clip(-1e12, 1e12).astype(np.float32)[..., None, None] - loc) / scale
            each = -0.5 * np.square(errors) - np.log(scale * math.sqrt(2 * math.pi))
        else:
            first, last = ((np.where(scored, edge, 0)[..., None, None] - loc) / scale for edge in (low, high))
            each = log_mass(first, last, logistic=bool(self.coarse[columns][0]))
        each = each[:, :, 0] if loc.shape[2] == 1 else log_sum_exp(each + self.log_weight[:, columns], 2)
        return np.where(scored[..., None], each, 0).sum(1, dtype=np.float64)

    def marginals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The locations, scales and log-weights of each latent by itself, (rows, columns, components, draws)."""
        loc, scale, log_weight, (mixed, unmixing) = self.loc, self.scale, self.log_weight, self.whitening
        if len(mixed):
            loc, scale, matrix = loc.copy(), scale.copy(), unmixing.T.astype(np.float32)
            picked_loc, picked_scale = self._picked()
            # A column's own coordinate, which weighs most, keeps all its components.
            own, others = np.diag(matrix)[:, None, None], matrix - np.diag(np.diag(matrix))
            loc[:, mixed] = own * loc[:, mixed] + (others @ picked_loc)[:, :, None]
            variance = (np.square(others) @ np.square(picked_scale))[:, :, None]
            scale[:, mixed] = np.sqrt(np.square(own * scale[:, mixed]) + variance)
            if self.known is not None and len(rows := np.flatnonzero(~np.isnan(self.known).all(1))):
                found, where = self._gaussian(picked_loc, picked_scale, spread=True), np.ix_(rows, mixed)
                loc[where], scale[where] = found.mean[rows, :, None], found.deviation[rows, :, None]
        offset, factor = (part.astype(np.float32)[..., None, None] for part in (self.offset, self.factor))
        return offset + factor * loc, factor * scale, log_weight

    def draw(self, rows: np.ndarray, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """One vector of latents for each of these pairs of a row and a draw of z, (pairs, columns)."""
        mixed, shape = self.whitening.columns, (len(rows), len(self.coarse))
        loc, scale, log_weight = (part[rows, :, :, draws] for part in (self.loc, self.scale, self.log_weight))
        chance = generator.random(shape)
        if self.known is not None:
            # The draw was weighed with these components.
            conditional = ~np.isnan(self.known[rows]).all(1, keepdims=True)
            fixed = self.chance[rows % len(self.chance), :, draws]
            chance[:, mixed] = np.where(conditional, fixed, chance[:, mixed])
        loc, scale = _pick(loc[..., None], scale[..., None], log_weight[..., None], chance[..., None])
        noise = np.where(self.coarse, generator.logistic(size=shape), generator.standard_normal(shape))
        values = loc[..., 0] + scale[..., 0] * noise
        if self.known is None:
            values[:, mixed] = values[:, mixed] @ self.whitening.unmixing
        else:
            # A free draw, moved as its mean would be, is a conditional draw.
            pairs = dataclasses.replace(self, known=self.known[rows])
            values[:, mixed] = pairs._gaussian(values[:, mixed, None], scale[:, mixed], spread=False).mean[..., 0]
        return self.offset[rows] + self.factor[rows] * values

    def _picked(self) -> tuple[np.ndarray, np.ndarray]:
        mixed = self.whitening.columns
        return _pick(self.loc[:, mixed], self.scale[:, mixed], self.log_weight[:, mixed], self.chance)

    def _gaussian(self, loc: np.ndarray, scale: np.ndarray, spread: bool) -> "_Conditional":
        """The whitened columns given the known ones, from their coordinates' Gaussians, (rows, columns, draws)."""
        assert self.known is not None
        unmixing = self.whitening.unmixing
        mean, variance = loc.swapaxes(1, 2) @ unmixing, np.square(scale.swapaxes(1, 2), dtype=np.float64)
        left, log_density = variance @ np.square(unmixing), np.zeros(mean.shape[:2])
        for rows, seen in _patterns(self.known, mean.shape[1]):
            scaled = unmixing.T[seen] * variance[rows, :, None]
            among, error = scaled @ unmixing[:, seen], (self.known[rows][:, None, seen] - mean[rows][..., seen])
            pull = np.linalg.solve(among, error[..., None])
            log_density[rows] = -0.5 * (np.vecdot(error, pull[..., 0]) + np.linalg.slogdet(2 * np.pi * among)[1])
            mean[rows] += (pull.swapaxes(-1, -2) @ scaled)[..., 0, :] @ unmixing
            if spread:
                across = scaled @ unmixing[:, ~seen]
                left[np.ix_(rows, np.arange(left.shape[1]), ~seen)] -= (across * np.linalg.solve(among, across)).sum(-2)
        return _Conditional(mean.swapaxes(1, 2), np.sqrt(np.maximum(left, 1e-12)).swapaxes(1, 2), log_density)


class _Conditional(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray
    log_density: np.ndarray


def _patterns(known: np.ndarray, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that know the same columns, a few at a time, and those columns."""
    if not known.size:
        return
    patterns, which = np.unique(~np.isnan(known), axis=0, return_inverse=True)
    for number, seen in enumerate(patterns):
        rows, step = np.flatnonzero(which.ravel() == number), 1 + VALUES_AT_ONCE // (draws * len(seen) ** 2)
        yield from ((rows[start : start + step], seen) for start in range(0, len(rows) * seen.any(), step))


def _pick(
    loc: np.ndarray, scale: np.ndarray, log_weight: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The location and scale of the component that each uniform number falls in."""
    chosen_loc, chosen_scale, passed = loc[:, :, 0], scale[:, :, 0], 0.0
    for k in range(1, loc.shape[2]):
        passed = passed + np.exp(log_weight[:, :, k - 1])
        later = (chance > passed) & (log_weight[:, :, k] > NEVER / 2)
        chosen_loc = np.where(later, loc[:, :, k], chosen_loc)
        chosen_scale = np.where(later, scale[:, :, k], chosen_scale)
    return chosen_loc, chosen_scale
