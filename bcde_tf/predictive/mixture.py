"""p(y | x) on the transformed scale: members that are mixed by their shares, and then stretched about their mean."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bcde_tf import checks
from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive.components import log_sum_exp
from bcde_tf.predictive.emission import Emission
from bcde_tf.predictive.identities import Identities
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import DRAWS_A_CALL, Context, Known, Member, Preprocessor

IMPUTATIONS = 32
"""Without a column of x, p(y | x) is the mean of p(y | x, that column) over this many values that it might hold."""
DRAWS_AN_IMPUTATION, DRAWS_WHEN_GIVEN = 1 / 8, 4
"""As multiples of the usual number of draws."""
UNFAMILIAR_DISTANCE = 1.5
UNFAMILIAR_OVERSHOOT = 0.4
"""In standard deviations of the targets."""
DEVIATION_AN_OVERSHOOT = 0.6
"""With this, a 90% interval holds both a trend that goes on and one that stops."""
MAX_EXTRA_DEVIATION = 1.5
"""The most that an unfamiliar row's spread gains, in standard deviations of the target."""
LOGIT_GAIN = 4
"""A bit is transformed to logits, which have no deviation of their own to compare with."""
MAX_HORIZON = 16
VALUES_AT_ONCE = 2**22
COST_OF_CONDITIONING = 16
"""In memory, as a number of columns."""
MAX_ROWS = 256
PASSES_WORTH_COMPILING = 300_000


@dataclasses.dataclass(frozen=True)
class Mixture:
    """All that is needed to predict. A single model is a mixture of one member.

    Attributes:
        x, y: What reads a user's rows.
        stretch: For each column, the factor on each transformed value's distance from its mean.
    """

    x: Schema
    y: Schema
    links: Links
    preprocessor: Preprocessor
    members: tuple[Member, ...]
    shares: np.ndarray
    stretch: np.ndarray
    identities: Identities | None = None

    def context(self, x: np.ndarray) -> Context:
        return self.preprocessor.context(self.x, self.links, x)

    def unfamiliar(self, x: np.ndarray) -> np.ndarray:
        marks = [np.empty(0, bool)]
        for _, rows in checks.blocks(x):
            distance, _, overshoot = self.preprocessor.novelty(self.x, rows)
            past_the_trend = np.sqrt(np.square(overshoot).mean(1)) > UNFAMILIAR_OVERSHOOT
            marks.append((distance > UNFAMILIAR_DISTANCE) | past_the_trend)
        return np.concatenate(marks)

    def batches(
        self, x: np.ndarray, given: np.ndarray | None, draws: int, seed: int, scoring_draws: int = 0
    ) -> Iterator["Batch"]:
        """Rows that are computed alike, a few at a time.

        Args:
            given: Rows of y as networks see them, with NaN for what is not known.
            scoring_draws: The draws that `Batch.log_prob` will be asked for.
        """
        has_blank = self.preprocessor.needs_imputation(x)
        has_given = np.zeros(len(x), bool) if given is None else ~np.isnan(given).all(1)
        for imputed, conditional in itertools.product((False, True), repeat=2):
            rows = np.flatnonzero((has_blank == imputed) & (has_given == conditional))
            imputations = IMPUTATIONS if imputed else 1
            most_draws = max(scoring_draws, draws * DRAWS_WHEN_GIVEN if conditional else draws)
            passes = imputations * max(DRAWS_A_CALL * len(self.members), _draws_of_each(most_draws, imputations))
            size = self._rows_a_batch(passes, conditional)
            worth_compiling = len(rows) * passes > PASSES_WORTH_COMPILING
            for start in range(0, len(rows), size):
                here = rows[start : start + size]
                values = x[here]
                if imputed:
                    values = self.preprocessor.impute(self.x, values, imputations, seed).reshape(-1, x.shape[1])
                context = self.context(values)._replace(batch_size=size * imputations if worth_compiling else 0)
                known = given[here] if given is not None and conditional else None
                yield Batch(self, here, context, draws, seed, known, imputations)

    def _rows_a_batch(self, passes: float, conditional: bool) -> int:
        """A power of 2, since whole calls of the decoders waste nothing on padding."""
        columns = len(self.links) + (COST_OF_CONDITIONING if conditional else 0)
        fitting = np.clip(VALUES_AT_ONCE / (passes * columns), 1, MAX_ROWS)
        return 2 ** int(math.log2(fitting))


def _draws_of_each(draws: int, imputations: int) -> float:
    return draws * DRAWS_AN_IMPUTATION if imputations > 1 else draws


class Calibration(NamedTuple):
    """The arguments of `Emission.stretched`, (rows, columns)."""

    centre: np.ndarray
    stretch: np.ndarray


class Allotment(NamedTuple):
    member: Member
    log_share: float
    draws: int
    seed: int


@dataclasses.dataclass
class Batch:
    """The mixture at some rows. Each row stands `imputations` times in the context, and in each emission.

    Attributes:
        rows: Their numbers among all that were asked for.
        given: Their known targets, as networks see them.
    """

    mixture: Mixture
    rows: np.ndarray
    context: Context
    draws: int
    seed: int
    given: np.ndarray | None = None
    imputations: int = 1

    def emissions(self) -> list[Emission]:
        """Calibrated, and with weights that add up to 1 over all members, draws and imputations of a row."""
        if self.given is None:
            emissions = [emission.stretched(*self._calibration) for emission in self._uncalibrated]
        else:
            emissions = self._conditioned(self.given, DRAWS_WHEN_GIVEN * self.draws, complete=False)
        log_total = np.repeat(self._log_total(emissions), self.imputations)[:, None]
        return [emission.reweighted(-log_total) for emission in emissions]

    def log_prob(self, y: np.ndarray, draws: int, complete: bool) -> np.ndarray:
        """ln p(y | x) of the values that are not NaN. `complete` is as for `Known`."""
        log_mean = self._log_total(self._conditioned(y, draws, complete)) - math.log(self.imputations)
        return log_mean + self.mixture.links.log_jacobian(y)

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Transformed values, (count, rows, columns)."""
        sample = self._sample_freely if self.given is None else self._resample
        return sample(count, generator).reshape(count, len(self.rows), -1)

    def _sample_freely(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Each sample picks an imputation and a member, and has a draw of z of its own."""
        members, shares = self.mixture.members, self.mixture.shares
        samples = np.empty((count * len(self.rows), len(self.mixture.links)))
        first_imputation = np.tile(np.arange(len(self.rows)), count) * self.imputations
        rows = first_imputation + generator.integers(self.imputations, size=len(samples))
        picked = generator.choice(len(members), len(samples), p=shares / shares.sum())
        step = 1 + VALUES_AT_ONCE // (64 + 8 * samples.shape[1])
        for number, member in enumerate(members):
            places = np.flatnonzero(picked == number)
            for start in range(0, len(places), step):
                here = places[start : start + step]
                samples[here] = member.sample(self.context.take(rows[here]), generator)
        centre, stretch = (part[rows] for part in self._calibration)
        return centre + stretch * (samples - centre)

    def _resample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Each sample picks one of the weighted draws of z, which are of all imputations and members."""
        emissions = self.emissions()
        weights = np.exp(np.hstack([emission.log_weight for emission in emissions])).reshape(len(self.rows), -1)
        picked = np.transpose([generator.choice(len(row), count, p=row / row.sum()) for row in weights])
        imputation, draw = np.divmod(picked, weights.shape[1] // self.imputations)
        rows = (np.arange(len(self.rows)) * self.imputations + imputation).ravel()
        draw = draw.ravel()

        samples = np.empty((len(rows), len(self.mixture.links)))
        for emission in emissions:
            own = (draw >= 0) & (draw < emission.draws)
            if own.any():
                samples[own] = emission.sample(rows[own], draw[own], generator)
            draw = draw - emission.draws
        return samples

    @functools.cached_property
    def _calibration(self) -> Calibration:
        """An unfamiliar row's variance grows with the square of its distance beyond the usual, or of its overshoot.

        Further ahead in time than the left-out pairs were, the variance grows with the horizon, as a random walk's.
        """
        links, novelty = self.mixture.links, self.context.novelty
        stretch = np.broadcast_to(self.mixture.stretch, (len(self.context.x), len(links)))
        extra_deviation = np.zeros((len(stretch), 1))
        if novelty is not None:
            stretch = stretch * np.sqrt(novelty.horizon.clip(1, MAX_HORIZON))[:, None]
            of_distance = np.clip(novelty.distance - 1, 0, MAX_EXTRA_DEVIATION)[:, None]
            extra_deviation = np.maximum(of_distance, DEVIATION_AN_OVERSHOOT * abs(novelty.overshoot))
        # A likelihood with no closed form scores y by itself, and knows of no stretch.
        stretchable = ~np.any([member.from_draws for member in self.mixture.members], 0)
        stretch = np.where(stretchable, stretch, 1)
        if (stretch == 1).all() and not extra_deviation.any():
            return Calibration(np.zeros_like(stretch), stretch)

        mean = np.sum([emission.weighted_mean() for emission in self._uncalibrated], 0)
        if extra_deviation.any():
            variance = np.sum([emission.weighted_squares(mean) for emission in self._uncalibrated], 0)
            gain = np.where(links.bits, LOGIT_GAIN, 1 / np.maximum(variance, 1e-12))
            stretch = np.sqrt(stretch**2 + np.where(stretchable, gain, 0) * extra_deviation**2)
        return Calibration(mean, stretch)

    @functools.cached_property
    def _uncalibrated(self) -> list[Emission]:
        """Each member's emission with no target known, weighted by its share."""
        return [
            member.emit(self.context, draws, seed).reweighted(log_share)
            for member, log_share, draws, seed in self._allotments(self.draws)
        ]

    def _conditioned(self, y: np.ndarray, draws: int, complete: bool) -> list[Emission]:
        """Calibrated emissions whose weights add up to the density of the values of y that are not NaN."""
        links, (centre, stretch) = self.mixture.links, self._calibration
        y = np.repeat(y, self.imputations, 0)
        unstretched = centre + (links.transform(y) - centre) / stretch
        transformed = np.where(links.varies, unstretched.clip(-1e6, 1e6), np.nan)
        known = Known(y, np.where(links.bits, y, transformed), complete)
        cells = links.cells(y)
        emissions = []
        for member, log_share, own_draws, seed in self._allotments(draws):
            emission = member.emit_near(self.context, known, own_draws, seed).stretched(centre, stretch)
            emissions.append(emission.given(cells, links.rounded).reweighted(log_share))
        return emissions

    def _allotments(self, draws: int) -> Iterator[Allotment]:
        """The members that need draws divide them by their shares."""
        members, shares = self.mixture.members, self.mixture.shares
        share_with_latent = shares[[member.has_latent for member in members]].sum()
        calls = _draws_of_each(draws, self.imputations) / DRAWS_A_CALL / max(share_with_latent, 1e-9)
        for number, (member, share) in enumerate(zip(members, shares, strict=True)):
            own_draws = DRAWS_A_CALL * max(1, round(calls * share))
            # A member uses its seed and the next three.
            yield Allotment(member, math.log(share), own_draws, 64 * self.seed + 4 * number)

    def _log_total(self, emissions: list[Emission]) -> np.ndarray:
        """Of each row's weights."""
        log_weights = np.hstack([emission.log_weight for emission in emissions])
        return log_sum_exp(log_weights.reshape(len(self.rows), -1), 1)
