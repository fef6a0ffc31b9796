"""Each target by itself, in its own units: from the mixture over latents to means, probabilities and quantiles."""

import functools
from collections.abc import Iterator

import numpy as np

from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.quantities import Real, Whole
from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive.components import Components, standard_cdf
from bcde_tf.predictive.emission import Emission
from bcde_tf.predictive.links import Links

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
REACH = 6
_STEPS = np.r_[1:13, np.round(13 * 1.2 ** np.arange(12))]
GRID = np.r_[-_STEPS[::-1], 0, _STEPS]
"""Edges around a coarse column's mean, in cells, or in quarters of a deviation if those are wider."""


class Marginals:
    """Arrays are (rows, targets). A category has NaN in all but `choices`.

    Attributes:
        choices: By the number of a target, the probabilities of its levels or common values, (rows, any).
    """

    def __init__(self, emissions: list[Emission], copies: int, schema: Schema, links: Links) -> None:
        self._columns = dict(enumerate(schema.columns))
        numeric = [i for i in range(len(schema.parts)) if not isinstance(self._columns.get(i), Category)]
        lines = [schema.parts[i].stop - 1 for i in numeric]
        self._shape = len(emissions[0].offset) // copies, len(schema.parts)
        self._numeric, self._links = np.array(numeric, int), links.take(np.array(lines, int))
        questions = {i: np.arange(part.start, part.stop - (i in numeric)) for i, part in enumerate(schema.parts)}
        self._questions = {i: bits for i, bits in questions.items() if len(bits)}
        self.choices: dict[int, np.ndarray] = {}
        each = [
            self._flat(emission, copies, slice(None) if len(lines) == len(links.kind) else lines)
            for emission in emissions
        ]
        self._loc, self._scale, weight = (np.concatenate(parts, -1) for parts in zip(*each, strict=True))
        self._rest = weight.sum(-1)
        self._weight = weight / np.maximum(self._rest, 1e-30)[..., None]

    def _flat(self, emission: Emission, copies: int, lines: slice | list[int]) -> list[np.ndarray]:
        """The numbers' components, (rows, numeric targets, any), weighed by the chance of no common value."""
        loc, scale, log_weight = emission.marginals()
        prior = np.exp(emission.log_prior.clip(-60)).astype(np.float32)[:, None]
        weight = np.exp(log_weight[:, lines].clip(-60)) if loc.shape[2] > 1 else np.ones_like(loc[:, lines])
        weight *= prior[:, None]
        for target, bits in self._questions.items():
            odds = (loc[:, bits, 0].astype(np.float64) - 0.5) / scale[:, bits, 0]
            none_yet = np.cumprod(standard_cdf(-odds, True), 1)
            chances = np.concatenate([standard_cdf(odds, True), np.ones_like(prior)], 1)
            chances[:, 1:] *= none_yet
            found = np.vecdot(chances, np.exp(emission.log_prior)[:, None]).reshape(self._shape[0], copies, -1)
            self.choices[target] = self.choices.get(target, 0) + found.sum(1)
            weight[:, self._numeric == target] *= none_yet[:, -1, None, None]
        shape = self._shape[0], copies, len(self._numeric), loc.shape[2] * loc.shape[3]
        parts = (part.reshape(shape).swapaxes(1, 2) for part in (loc[:, lines], scale[:, lines], weight))
        return [part.reshape(shape[0], shape[2], copies * shape[3]) for part in parts]

    @staticmethod
    def of_latents(emissions: list[Emission], links: Links) -> Iterator[tuple[np.ndarray, Components]]:
        """The columns of each family, and their latents' mixtures row by row."""
        each = [(*emission.marginals(), emission.log_prior[:, None, None]) for emission in emissions]
        parts = [(loc, scale, np.exp((own + prior).clip(-60)).astype(np.float32)) for loc, scale, own, prior in each]
        joined = [np.concatenate([p.reshape(*p.shape[:2], -1) for p in same], -1) for same in zip(*parts, strict=True)]
        for logistic in (False, True):
            if len(columns := np.flatnonzero(links.coarse == logistic)):
                loc, scale, weight = (part[:, columns].reshape(-1, part.shape[-1]) for part in joined)
                yield columns, Components(loc, scale, weight, logistic)

    @property
    def nbytes(self) -> int:
        return 3 * self._loc.nbytes

    def _families(self) -> Iterator[tuple[np.ndarray, Components]]:
        """Places among the numeric targets, and their mixtures row by row."""
        for logistic in (False, True):
            if len(places := np.flatnonzero(self._links.coarse == logistic)):
                own = slice(None) if len(places) == len(self._numeric) else places
                parts = (part[:, own].reshape(-1, part.shape[-1]) for part in (self._loc, self._scale, self._weight))
                yield places, Components(next(parts), next(parts), next(parts), logistic)

    def _numbers(self) -> Iterator[tuple[int, int, Real | Whole]]:
        """The numeric targets whose values are not simply their line's: place, number and column."""
        for place, target in enumerate(self._numeric):
            column = self._columns.get(target)
            moved = isinstance(column, Whole) and (column.origin or column.step != 1)
            if isinstance(column, Real | Whole) and (column.common or moved):
                yield place, target, column

    def _spread_out(self, values: np.ndarray) -> np.ndarray:
        result = np.full((*values.shape[:-2], *self._shape), np.nan)
        result[..., self._numeric] = values
        return result

    def latent_cdf(self, latents: np.ndarray) -> np.ndarray:
        """Given that a value is not a common one. Both arrays are (rows, numeric targets)."""
        result = np.empty(latents.shape)
        for places, components in self._families():
            result[:, places] = components.cdf(latents[:, places].ravel()).reshape(len(latents), -1)
        return result.clip(0, 1)

    def cdf(self, values: np.ndarray) -> np.ndarray:
        values = values[:, self._numeric]
        places, piled = np.where(self._links.rounded, np.floor(values), values), np.zeros(values.shape)
        for place, target, column in self._numbers():
            places[:, place] = column.place(values[:, place])
            if column.common:
                piled[:, place] = np.vecdot(self.choices[target][:, :-1], values[:, place, None] >= column.common)
        edges = self._links.upper_edge(np.nan_to_num(places, posinf=1e300, neginf=-1e300))
        total = piled + self._rest * self.latent_cdf(edges)
        return self._spread_out(np.where(np.isnan(values), np.nan, total.clip(0, 1)))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """(levels, rows, targets). A level either falls on a common value, or is a level among the other values."""
        own = np.tile(levels[:, None, None], (1, *self._rest.shape))
        fixed, most = np.full(own.shape, np.nan), max((len(c.common) for _, _, c in self._numbers()), default=0)
        for k in range(most):
            asked = [
                (place, target, column.common[k]) for place, target, column in self._numbers() if k < len(column.common)
            ]
            values = np.full(self._shape, np.nan)
            values[:, [target for _, target, _ in asked]] = [value for _, _, value in asked]
            tops = self.cdf(values)
            for place, target, value in asked:
                top, mass = tops[:, target], self.choices[target][:, k]
                fixed[..., place][(levels[:, None] <= top + 1e-7) & (levels[:, None] >= top - mass)] = value
                own[..., place] -= mass * (levels[:, None] > top)
        own, latents = own / np.maximum(self._rest, 1e-30), np.empty(own.shape)
        for places, components in self._families():
            found = components.quantile(own[..., places].reshape(len(levels), len(components.loc)))
            latents[..., places] = found.reshape(len(levels), self._shape[0], len(places))
        values = self._links.value(latents)
        for place, _, column in self._numbers():
            values[..., place] = column.value(values[..., place])
        return self._spread_out(np.where(np.isnan(fixed), values, fixed))

    @functools.cached_property
    def moments(self) -> np.ndarray:
        """The means and standard deviations, (2, rows, targets)."""
        mean, variance, links = np.empty(self._rest.shape), np.empty(self._rest.shape), self._links
        altered = {place: column for place, _, column in self._numbers()}
        for places, components in self._families():
            own = links.take(places)
            middle, deviation = (part.reshape(-1, len(places)) for part in components.moments())
            mean[:, places], variance[:, places] = own.raw(middle), np.square(own.spread * deviation)
            ends = [(components.loc + sign * REACH * components.scale) for sign in (-1, 1)] if own.bounded.any() else []
            lowest, highest = (ends[0].min(1), ends[1].max(1)) if ends else (middle, middle)
            straight = own.is_straight(lowest.reshape(middle.shape), highest.reshape(middle.shape))
            for i, place in enumerate(places):
                column = altered.get(place)
                if len(rows := np.flatnonzero(~straight[:, i] | isinstance(column, Whole))):
                    part, link = components.take(rows * len(places) + i), own.take([i])
                    found = _by_cells(part, link, column) if components.logistic else _by_nodes(part, link, column)
                    mean[rows, place], variance[rows, place] = found
        for place, target, column in self._numbers():
            values = np.c_[np.tile(column.common, (len(mean), 1)), mean[:, place]]
            chances = self.choices.get(target, 1.0)
            mean[:, place] = (chances * values).sum(1)
            between = (chances * np.square(values - mean[:, place, None])).sum(1)
            variance[:, place] = self._rest[:, place] * variance[:, place] + between
        return self._spread_out(np.array([mean, np.sqrt(np.maximum(variance, 0))]))


def _by_nodes(part: Components, link: Links, column: Real | Whole | None) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite quadrature over each Gaussian."""
    reference = link.unrounded(part.moments()[0][:, None].astype(np.float64))
    first, second = np.zeros((2, len(reference)))
    for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True):
        values = link.unrounded(part.loc + np.float32(node) * part.scale)
        if link.rounded[0]:
            values = np.clip(values, link.low, link.high)
        if isinstance(column, Whole):
            # Common values are cut out of the line. A ramp in place of each step keeps the mean continuous.
            cuts = column.place(np.array(sorted(column.common)))
            values = values + sum(np.clip(values - cut, 0, 1) for cut in cuts)
        values -= reference
        first += weight * np.vecdot(part.weight, values)
        second += weight * np.vecdot(part.weight, np.square(values))
    return reference[:, 0] + first + getattr(column, "origin", 0), second - first**2


def _by_cells(part: Components, link: Links, column: Real | Whole | None) -> tuple[np.ndarray, np.ndarray]:
    """Sums over the cells near the mean, and over ever wider groups of cells further out."""
    low, high = link.low[0], link.high[0]
    if high - low <= len(GRID):
        edges = np.tile(np.arange(low - 1, high + 1), (len(part.loc), 1))
    else:
        mean, deviation = (each.astype(np.float64)[:, None] for each in part.moments())
        stride = np.maximum(1, (link.unrounded(mean + deviation) - link.unrounded(mean)) / 4)
        edges = np.clip(np.round(link.unrounded(mean) + stride * GRID), low - 1, high)
    inner = [part.cdf(link.upper_edge(edge[:, None])[:, 0]) for edge in edges.T[1:-1]]
    mass = np.diff(np.array([np.zeros(len(edges)), *inner, np.ones(len(edges))]).T)
    first, last = np.minimum(edges[:, :-1] + 1, edges[:, 1:]).clip(low), edges[:, 1:].clip(low)
    values = (first + last) / 2 if column is None else (column.value(first) + column.value(last)) / 2
    mean = np.vecdot(mass, values)
    # Sheppard's correction for the groups' widths.
    return mean, np.vecdot(mass, np.square(values - mean[:, None]) - (np.square(last - first + 1) - 1) / 12)
