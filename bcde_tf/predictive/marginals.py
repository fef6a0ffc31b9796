"""Each target by itself, in its own units: from emissions to means, probabilities and quantiles.

A target's columns are its *questions* and then, unless it is a category, its *number*. The questions are bits that ask
in turn whether it has a level or a common value, or lies in a tail (`data.tables.columns`). The number counts only if
every answer is no.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.quantities import Quantity, Whole
from bcde_tf.data.tables.schema import Schema
from bcde_tf.data.tables.tails import Tail
from bcde_tf.predictive import moments
from bcde_tf.predictive.components import SMALLEST_LEVEL, Components, Family, standard_cdf
from bcde_tf.predictive.emission import Emission, Mixtures
from bcde_tf.predictive.links import Links

LOWEST_LOG_WEIGHT = -60
"""Smaller weights would be subnormal in float32, and slow."""
BISECTIONS = 24
REACH = 6
"""The scales within which a Gaussian has all its mass."""


class Pooled:
    """For each row and column, one mixture of all components, draws, imputations and members.

    Attributes:
        loc, scale, weight: (rows, columns, components).
        total: What the weights added up to, (rows, columns). They now add up to 1.
    """

    def __init__(
        self, members: Sequence[Mixtures], weights: Sequence[np.ndarray], family: np.ndarray, rows: int
    ) -> None:
        """`weights` are those of each member's components, and may have 1 in place of the number of columns."""

        def pooled(parts: Sequence[np.ndarray]) -> np.ndarray:
            flat = [_imputations_last(part, rows) for part in parts]
            return np.concatenate(flat, -1) if len(flat) > 1 else flat[0]

        self.family = family
        self.loc = pooled([member.loc for member in members])
        self.scale = pooled([member.scale for member in members])
        if len({part.shape[1] for part in weights}) > 1:
            weights = [np.broadcast_to(part, member.loc.shape) for part, member in zip(weights, members, strict=True)]
        weight = pooled(weights)
        total = weight.sum(-1)
        self.total = np.broadcast_to(total, self.loc.shape[:2])
        self.weight = np.broadcast_to(weight / np.maximum(total, 1e-30)[..., None], self.loc.shape)

    @classmethod
    def of_columns(cls, emissions: Sequence[Emission]) -> "Pooled":
        """Of every column, whatever the questions before it say. No row is imputed."""
        members = [emission.marginals() for emission in emissions]
        weights = [_weights(member, emission) for member, emission in zip(members, emissions, strict=True)]
        return cls(members, weights, emissions[0].family, len(emissions[0].offset))

    def by_family(self) -> Iterator[tuple[np.ndarray, Components]]:
        """The columns of each family, and their mixtures."""
        for family in np.unique(self.family):
            columns = np.flatnonzero(self.family == family)
            yield columns, self.components(columns)

    def components(self, columns: np.ndarray) -> Components:
        """The mixtures of columns of one family, row by row."""
        index = slice(None) if len(columns) == len(self.family) else columns
        loc, scale, weight = (
            part[:, index].reshape(-1, part.shape[-1]) for part in (self.loc, self.scale, self.weight)
        )
        return Components(loc, scale, weight, Family(self.family[columns[0]]))


def _weights(mixtures: Mixtures, emission: Emission) -> np.ndarray:
    """Each component's weight times its draw's, (rows, columns or 1, components, draws)."""
    of_draws = np.exp(emission.log_weight.clip(LOWEST_LOG_WEIGHT)).astype(np.float32)[:, None, None]
    return of_draws if mixtures.single else np.exp(mixtures.log_weight.clip(LOWEST_LOG_WEIGHT)) * of_draws


def _imputations_last(part: np.ndarray, rows: int) -> np.ndarray:
    """From (rows * imputations, columns, components, draws) to (rows, columns, all of the rest)."""
    imputations, columns, each = len(part) // rows, part.shape[1], part.shape[2] * part.shape[3]
    return part.reshape(rows, imputations, columns, each).swapaxes(1, 2).reshape(rows, columns, imputations * each)


class Marginals:
    """Arrays are (rows, targets). A category has NaN in all but `choices`.

    Attributes:
        choices: By the number of a target, the probabilities of its levels, or of its common values, its tails and
            then of none.
    """

    def __init__(self, emissions: Sequence[Emission], schema: Schema, links: Links, imputations: int = 1) -> None:
        self._rows, self._targets = len(emissions[0].offset) // imputations, len(schema.parts)
        self._numeric = np.array(schema.numeric, int)
        number_columns = np.array([schema.parts[target].stop - 1 for target in self._numeric], int)
        self._links = links.take(number_columns)
        # By their place among the numeric targets, those whose values are not simply their number.
        self._recoded = {
            place: column
            for place, target in enumerate(self._numeric if schema.columns else ())
            if isinstance(column := schema.columns[target], Quantity) and column.recoded
        }
        questions = {
            target: np.arange(part.start, part.stop if isinstance(column, Category) else part.stop - 1)
            for target, (column, part) in enumerate(zip(schema.columns, schema.parts, strict=False))
        }

        self.choices: dict[int, np.ndarray] = {}
        members, weights = [], []
        for emission in emissions:
            mixtures = emission.marginals()
            numbers = mixtures if len(number_columns) == len(links) else mixtures.of_columns(number_columns)
            weight = _weights(numbers, emission)
            for target, bits in questions.items():
                if len(bits):
                    all_no = self._add_choices(target, mixtures.of_columns(bits), emission.log_weight)
                    is_own = (self._numeric == target)[:, None, None]
                    weight = (
                        weight * np.where(is_own, all_no[:, None, None], 1).astype(np.float32)
                        if is_own.any()
                        else weight
                    )
            members.append(numbers)
            weights.append(weight)
        self._numbers = Pooled(members, weights, emissions[0].family[number_columns], self._rows)

    def _add_choices(self, target: int, bits: Mixtures, log_weight: np.ndarray) -> np.ndarray:
        """Count one member's draws. Returns the chance that every answer is no, (rows, draws)."""
        logits = (bits.loc[:, :, 0].astype(np.float64) - 0.5) / bits.scale[:, :, 0]
        all_no_so_far = np.cumprod(standard_cdf(-logits, Family.LOGISTIC), 1)
        chances = np.concatenate([standard_cdf(logits, Family.LOGISTIC), np.ones_like(logits[:, :1])], 1)
        chances[:, 1:] *= all_no_so_far
        over_draws = np.vecdot(chances, np.exp(log_weight)[:, None])
        over_imputations = over_draws.reshape(self._rows, -1, chances.shape[1]).sum(1)
        self.choices[target] = self.choices.get(target, 0) + over_imputations
        return all_no_so_far[:, -1]

    @property
    def nbytes(self) -> int:
        return 3 * self._numbers.loc.nbytes

    def cdf(self, values: np.ndarray) -> np.ndarray:
        values = values[:, self._numeric]
        numbers = np.where(self._links.rounded, np.floor(values), values)
        of_questions = np.zeros(values.shape)
        for place, column in self._recoded.items():
            numbers[:, place] = column.place(values[:, place])
            if column.questions:
                own = values[:, place]
                half_cell = 0.5 if self._links.rounded[place] else 0
                last = np.floor(own) + half_cell if half_cell else own
                passed = np.column_stack([own[:, None] >= column.common, *(tail.cdf(last) for tail in column.tails)])
                of_questions[:, place] = np.vecdot(self.choices[self._numeric[place]][:, :-1], passed)
        edges = self._links.upper_edge(np.nan_to_num(numbers, posinf=1e300, neginf=-1e300))
        of_numbers = np.empty(values.shape)
        for places, components in self._numbers.by_family():
            of_numbers[:, places] = components.cdf(edges[:, places].ravel()).reshape(self._rows, -1)
        total = of_questions + self._numbers.total * of_numbers.clip(0, 1)
        return self._among_all_targets(np.where(np.isnan(values), np.nan, total.clip(0, 1)))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """(levels, rows, targets). A level either falls on a common value, or is a level among the other values."""
        common_values, own_levels = self._split_levels(levels)
        transformed = np.empty(own_levels.shape)
        for places, components in self._numbers.by_family():
            flat_levels = own_levels[..., places].reshape(len(levels), len(components.loc))
            links = self._links.take(places)
            if links.bits.all():
                # One pass tells on which side of its only edge a bit's quantile lies.
                edge = np.tile(links.upper_edge(np.zeros(len(places))), self._rows)
                found = edge + np.where(flat_levels <= components.cdf(edge), -0.5, 0.5)
            else:
                found = components.quantile(flat_levels)
            transformed[..., places] = found.reshape(len(levels), self._rows, len(places))
        values = self._links.value(transformed)
        for place, column in self._recoded.items():
            values[..., place] = column.value(values[..., place])
        values = np.where(np.isnan(common_values), values, common_values)
        for place, column in self._recoded.items():
            for tail in column.tails:
                for level, found in zip(levels, values, strict=True):
                    far = self._quantile_in(tail, place, level)
                    found[:, place] = np.where(np.isnan(far), found[:, place], far)
        return self._among_all_targets(values)

    def _quantile_in(self, tail: Tail, place: int, level: float) -> np.ndarray:
        """By bisection. It is NaN in the rows where that level does not fall in the tail."""

        def cdf(values: np.ndarray | float) -> np.ndarray:
            points = np.full((self._rows, self._targets), np.nan)
            points[:, self._numeric[place]] = values
            return self.cdf(points)[:, self._numeric[place]]

        falls_in_it = (cdf(tail.limit) < level) == tail.is_upper
        low, high = np.full(self._rows, SMALLEST_LEVEL), np.full(self._rows, 1 - SMALLEST_LEVEL)
        for _ in range(BISECTIONS if falls_in_it.any() else 0):
            middle = (low + high) / 2
            is_low = cdf(tail.quantile(middle)) < level
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        values = tail.quantile(high)
        return np.where(falls_in_it, np.floor(values) if self._links.rounded[place] else values, np.nan)

    def _split_levels(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The common value that each level falls on, or NaN. And what the level is among the other values."""
        own_levels = np.tile(levels[:, None, None], (1, self._rows, len(self._numeric)))
        common_values = np.full(own_levels.shape, np.nan)
        for place, column in self._recoded.items():
            for question, tail in enumerate(column.tails, len(column.common)):
                if not tail.is_upper:
                    own_levels[..., place] -= self.choices[self._numeric[place]][:, question]
        levels = levels[:, None]
        # One pass finds the cdf at the k-th common value of every target.
        for k in range(max((len(column.common) for column in self._recoded.values()), default=0)):
            asked = {place: column.common[k] for place, column in self._recoded.items() if k < len(column.common)}
            points = np.full((self._rows, self._targets), np.nan)
            points[:, self._numeric[list(asked)]] = list(asked.values())
            cdf = self.cdf(points)
            for place, value in asked.items():
                top, mass = cdf[:, self._numeric[place]], self.choices[self._numeric[place]][:, k]
                common_values[..., place][(levels >= top - mass) & (levels <= top + 1e-7)] = value
                own_levels[..., place] -= np.where(levels > top, mass, 0)
        return common_values, own_levels / np.maximum(self._numbers.total, 1e-30)

    @functools.cached_property
    def mean(self) -> np.ndarray:
        places = np.arange(len(self._numeric))
        if self._are_pixels:
            mean = moments.mean_of_bytes(self._numbers.components(places), self._links.take([0]))
            return self._among_all_targets(mean.reshape(self._rows, -1))
        return self._moments[0]

    @property
    def deviation(self) -> np.ndarray:
        return self._moments[1]

    @property
    def _are_pixels(self) -> bool:
        all_bytes = ((self._links.kind == "byte") & (self._numbers.family == Family.LOGISTIC)).all()
        return bool(all_bytes) and len(self._alike()) == 1

    @functools.cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self._moments_of_numbers()
        for place, column in self._recoded.items():
            if column.questions:
                chances = self.choices[self._numeric[place]]
                means = [*column.common, *(tail.mean for tail in column.tails)]
                values = np.c_[np.tile(means, (self._rows, 1)), mean[:, place]]
                mean[:, place] = np.vecdot(chances, values)
                between = np.vecdot(chances, np.square(values - mean[:, place, None]))
                within_tails = chances[:, len(column.common) : -1] @ np.array([tail.variance for tail in column.tails])
                variance[:, place] = self._numbers.total[:, place] * variance[:, place] + within_tails + between
        return self._among_all_targets(mean), self._among_all_targets(np.sqrt(np.maximum(variance, 0)))

    def _moments_of_numbers(self) -> moments.Moments:
        """Given that a value is not a common one."""
        mean, variance = np.empty((2, self._rows, len(self._numeric)))
        for places in self._alike():
            found = self._moments_of(self._numbers.components(places), places[0])
            mean[:, places], variance[:, places] = (each.reshape(self._rows, -1) for each in found)
        return mean, variance

    def _alike(self) -> list[np.ndarray]:
        """The places of numeric targets that have the same link and family, and so are computed together."""
        links, own_code = self._links, np.zeros(len(self._numeric))
        own_code[list(self._recoded)] = 1 + np.arange(len(self._recoded))
        facts = [links.low, links.high, links.softness, links.centre, links.spread, links.rounded, links.counts]
        table = np.column_stack([*facts, self._numbers.family, own_code])
        if (table == table[:1]).all():
            return [np.arange(len(table))] if len(table) else []
        numbers = np.unique(table, axis=0, return_inverse=True)[1].ravel()
        return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])

    def _moments_of(self, components: Components, place: int) -> moments.Moments:
        link, column = self._links.take([place]), self._recoded.get(place)
        if components.family == Family.POINT:
            return moments.of_points(components, link)
        if components.family == Family.LOGISTIC:
            return moments.by_cells(components, link, column.value if column else np.asarray)
        if isinstance(column, Whole):
            mean, variance = moments.by_quadrature(components, link, column.ramped)
            return mean + column.origin, variance

        middle, deviation = components.moments()
        mean, variance = link.unstandardise(middle), np.square(link.spread * deviation)
        if link.clipped[0]:
            lowest = (components.loc - REACH * components.scale).min(1)
            highest = (components.loc + REACH * components.scale).max(1)
            if (bent := ~link.is_linear(lowest, highest)).any():
                mean[bent], variance[bent] = moments.by_quadrature(components.take(bent), link, np.asarray)
        return mean, variance

    def _among_all_targets(self, values: np.ndarray) -> np.ndarray:
        """From the numeric targets to all, with NaN for a category."""
        result = np.full((*values.shape[:-1], self._targets), np.nan)
        result[..., self._numeric] = values
        return result
