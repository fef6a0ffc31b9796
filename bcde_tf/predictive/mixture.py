"""p(y | x) over the latents: members that are mixed by their shares, and then widened about their common mean."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bcde_tf import checks
from bcde_tf.data.tables.schema import Schema
from bcde_tf.models.decoding import DRAWS_A_CALL
from bcde_tf.predictive import posterior
from bcde_tf.predictive.components import LOGISTIC_VARIANCE, log_sum_exp
from bcde_tf.predictive.emission import Emission
from bcde_tf.predictive.guides import Guidance, Guide, Linear
from bcde_tf.predictive.inputs import Inputs
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Context, Network, Shape

COPIES = 32
DRAWS_OF_A_COPY = 1 / 8
DRAWS_WHEN_GIVEN = 4
"""As multiples of the usual number."""
UNFAMILIAR = 1.5
MAX_DOUBT = 1.5
"""The most that an unfamiliar row's spread gains, in standard deviations of the target."""
MAX_LEAD = 16
VALUES_AT_ONCE = 2**22
MAX_ROWS = 256
PASSES_WORTH_COMPILING = 300_000


@dataclasses.dataclass(frozen=True)
class Mixture:
    """All that a fit learns.

    Attributes:
        inputs: None in a model of format 2, whose networks take blanks as they come.
        guide: In a model of format 2, a regression on the networks' rows.
        widths: For each column, the factor on each latent's distance from its mean.
    """

    x: Schema
    y: Schema
    links: Links
    inputs: Inputs | None
    guide: Guide | Linear | None
    members: tuple[Network | Shape, ...]
    shares: np.ndarray
    widths: np.ndarray

    def context(self, values: np.ndarray, block: int = 0) -> Context:
        """What members know of these rows of x."""
        seen = self.inputs and self.inputs.see(self.x, values)
        rows, shape = self.x.encode(seen.values if seen else values), (len(values), len(self.widths))
        if isinstance(self.guide, Guide) and seen:
            guidance = self.guide(seen.features, seen.blanks)
        elif isinstance(self.guide, Linear):
            # Its constant holds the centre of x, for which a blank stands.
            offset = np.nan_to_num(rows - self.guide.constant) @ self.guide.slope
            units = np.where(self.links.spread > 0, self.links.spread, 1)
            guidance = Guidance(self.links.standard(offset), np.ones(shape) / units)
        else:
            guidance = Guidance(np.zeros(shape), np.ones(shape))
        return Context(rows, guidance, self.links, block, *((seen.distance, seen.lead) if seen else ()))

    def unfamiliar(self, x: np.ndarray) -> np.ndarray:
        blocks = (rows for _, rows in checks.blocks(x))
        found = [self.inputs.see(self.x, rows).distance > UNFAMILIAR for rows in blocks if self.inputs]
        return np.concatenate(found) if found else np.zeros(len(x), bool)

    def blocks(
        self, x: np.ndarray, given: np.ndarray | None, draws: int, seed: int, most: int = 0
    ) -> Iterator["Block"]:
        """Rows that take the same way, a few at a time.

        Args:
            given: Rows of y as networks see them, with NaN for what is not known.
            most: The number of draws that a block may be asked for, if that is more than `draws`.
        """
        copied = self.inputs.needs_copies(x) if self.inputs else np.zeros(len(x), bool)
        conditional = np.zeros(len(x), bool) if given is None else ~np.isnan(given).all(1)
        for copies, known in ((1, False), (1, True), (COPIES, False), (COPIES, True)):
            rows = np.flatnonzero((copied == (copies > 1)) & (conditional == known))
            share = DRAWS_OF_A_COPY if copies > 1 else 1
            passes = max(DRAWS_A_CALL * len(self.members), share * max(most, draws * DRAWS_WHEN_GIVEN**known))
            size = int(np.clip(VALUES_AT_ONCE / (copies * passes * (len(self.widths) + 16 * known)), 1, MAX_ROWS))
            # Whole calls of the decoders waste nothing on padding.
            size = 2 ** int(math.log2(size))
            block = size * copies * (len(rows) * copies * passes > PASSES_WORTH_COMPILING)
            for start in range(0, len(rows), size):
                here = rows[start : start + size]
                values = x[here]
                if self.inputs and copies > 1:
                    values = self.inputs.copies(self.x, values, copies, seed).reshape(-1, x.shape[1])
                own = np.repeat(given[here], copies, 0) if known and given is not None else None
                yield Block(self, here, copies, self.context(values, block), own, draws, seed)


class Calibration(NamedTuple):
    centre: np.ndarray
    width: np.ndarray


@dataclasses.dataclass
class Block:
    """The mixture at some rows. Each row stands `copies` times in the context, and in each emission."""

    mixture: Mixture
    rows: np.ndarray
    copies: int
    context: Context
    given: np.ndarray | None
    draws: int
    seed: int

    def __post_init__(self) -> None:
        self._prior: list[Emission] = []
        self._calibration: Calibration | None = None

    def emissions(self) -> list[Emission]:
        """Calibrated, and with weights that add up to 1 over all members, draws and copies of a row."""
        if self.given is None:
            emissions = [each.widened(*self.calibration()) for each in self._from_the_prior()]
        else:
            emissions = self._explaining(self.given, False, DRAWS_WHEN_GIVEN * self.draws)
        total = np.repeat(self._total(emissions), self.copies)[:, None]
        return [each.weighed(-total) for each in emissions]

    def log_prob(self, y: np.ndarray, complete: bool, draws: int) -> np.ndarray:
        """ln p(y | x) of the values that are not NaN. If no target is blank, the encoders propose the draws."""
        total = self._total(self._explaining(np.repeat(y, self.copies, 0), complete, draws)) - math.log(self.copies)
        return total + self.mixture.links.log_slope(y)

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Latents, (count, rows, columns). With nothing given, each has a draw of z of its own."""
        mixture, size = self.mixture, len(self.rows)
        result = np.empty((count * size, len(mixture.widths)))
        if self.given is not None:
            emissions = self.emissions()
            weights = np.exp(np.hstack([each.log_prior for each in emissions])).reshape(size, -1)
            picks = np.transpose([generator.choice(len(row), count, p=row / row.sum()) for row in weights])
            copy, draw = np.divmod(picks, weights.shape[1] // self.copies)
            rows, draw = (np.arange(size) * self.copies + copy).ravel(), draw.ravel()
            for emission in emissions:
                if (own := (draw >= 0) & (draw < emission.log_prior.shape[1])).any():
                    result[own] = emission.draw(rows[own], draw[own], generator)
                draw = draw - emission.log_prior.shape[1]
            return result.reshape(count, size, -1)
        rows = np.tile(np.arange(size), count) * self.copies + generator.integers(self.copies, size=len(result))
        picks = generator.choice(len(mixture.members), len(result), p=mixture.shares / mixture.shares.sum())
        for number, member in enumerate(mixture.members):
            places, step = np.flatnonzero(picks == number), 1 + VALUES_AT_ONCE // (64 + 8 * result.shape[1])
            for start in range(0, len(places), step):
                here = places[start : start + step]
                result[here] = self._fresh(member, rows[here], generator)
        centre, width = (part[rows] for part in self.calibration())
        return (centre + width * (result - centre)).reshape(count, size, -1)

    def _fresh(self, member: Network | Shape, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        context, draws = self.context.take(rows), np.zeros(len(rows), int)
        if isinstance(member, Shape):
            emission, shares = member.emit(context), np.exp(member.log_prior)
            draws = generator.choice(len(shares), len(rows), p=shares / shares.sum())
        else:
            noise = generator.standard_normal((1, len(rows), member.decoder.size))
            emission = member.emit(context, noise, int(generator.integers(2**31)), fresh=True)
        return emission.draw(np.arange(len(rows)), draws, generator)

    def calibration(self) -> Calibration:
        """An unfamiliar row's variance grows with the square of its distance beyond the usual.

        Further ahead in time than the left-out pairs were, the variance grows with the lead, as a random walk's.
        """
        if self._calibration is None:
            none = np.zeros(len(self.context.x))
            distance, lead = (none if each is None else each for each in (self.context.distance, self.context.lead))
            widths = np.where(self._widens(), self.mixture.widths * np.sqrt(lead.clip(1, MAX_LEAD))[:, None], 1)
            doubt = np.clip(distance - 1, 0, MAX_DOUBT)[:, None]
            if (widths == 1).all() and not doubt.any():
                self._calibration = Calibration(0 * widths, widths)
            else:
                mean, variance = self._moments(bool(doubt.any()))
                # A bit's latent is in logits, and has no deviation of its own to compare with.
                gain = np.where(self.mixture.links.are("bit"), 4, 1 / variance) * self._widens()
                self._calibration = Calibration(mean, np.sqrt(widths**2 + gain * doubt**2))
        return self._calibration

    def _widens(self) -> np.ndarray:
        networks = [member for member in self.mixture.members if isinstance(member, Network)]
        return ~networks[0].decoder.opaque if networks else np.ones(len(self.mixture.widths), bool)

    def _moments(self, spread: bool) -> tuple[np.ndarray, np.ndarray]:
        """The latents' mean before calibration and, if `spread`, their variance."""
        mean = square = np.zeros((len(self.context.x), len(self.mixture.widths)))
        for emission in self._from_the_prior():
            weight, mixed = np.exp(emission.log_prior)[:, None], emission.whitening.columns
            single = emission.loc.shape[2] == 1
            own = emission.loc[:, :, 0] if single else (np.exp(emission.log_weight) * emission.loc).sum(2)
            own = np.vecdot(weight.astype(np.float32), own).astype(np.float64)
            own[:, mixed] = own[:, mixed] @ emission.whitening.unmixing
            mean = mean + weight.sum(-1) * emission.offset + emission.factor * own
        for emission in self._from_the_prior() if spread else ():
            loc, scale, log_weight = emission.marginals()
            within = np.square(scale) * np.where(emission.coarse, LOGISTIC_VARIANCE, 1)[:, None, None]
            weight = np.exp(log_weight + emission.log_prior[:, None, None])
            square = square + (weight * (within + np.square(loc - mean[..., None, None]))).sum((2, 3))
        return mean, np.maximum(square, 1e-12)

    def _from_the_prior(self) -> list[Emission]:
        if not self._prior:
            for member, share, count, seed in self._each(self.draws):
                if isinstance(member, Shape):
                    emission = member.emit(self.context)
                else:
                    emission = member.shared(self.context, count, seed)
                self._prior.append(emission.weighed(math.log(share)))
        return self._prior

    def _explaining(self, y: np.ndarray, complete: bool, draws: int) -> list[Emission]:
        links, (centre, width), emissions = self.mixture.links, self.calibration(), []
        latents = np.where(links.spread > 0, centre + (links.latent(y) - centre) / width, np.nan)
        latents = np.where(links.are("bit"), y, latents.clip(-1e6, 1e6))
        for member, share, count, seed in self._each(draws):
            cells, correction = links.cells(y), np.zeros((len(y), 1))
            if isinstance(member, Shape):
                emission = member.emit(self.context)
            elif complete or member.decoder.opaque.any():
                seen = member.targets(self.context, member.guided, y, np.where(links.spread > 0, latents, 0))
                emission, opaque = member.shared(self.context, count, seed, seen), member.decoder.opaque
                correction = -np.log(emission.factor) * (opaque & ~links.rounded & ~np.isnan(y))
                cells = np.where(opaque, np.nan, cells[0]), np.where(opaque, np.nan, cells[1])
            else:
                emission = posterior.emit(member, self.context, latents, max(count, 2 * DRAWS_A_CALL), seed)
            weight = math.log(share) + correction.sum(1, keepdims=True)
            emissions.append(emission.widened(centre, width).given(cells, links.rounded).weighed(weight))
        return emissions

    def _each(self, draws: int) -> Iterator[tuple[Network | Shape, float, int, int]]:
        """Each member with its share, its number of draws and its seed. Networks divide the draws by their shares."""
        members, shares = self.mixture.members, self.mixture.shares
        networks = sum(share for member, share in zip(members, shares, strict=True) if isinstance(member, Network))
        calls = draws * (DRAWS_OF_A_COPY if self.copies > 1 else 1) / DRAWS_A_CALL / max(networks, 1e-9)
        for number, (member, share) in enumerate(zip(members, shares, strict=True)):
            yield member, share, DRAWS_A_CALL * max(1, round(calls * share)), 64 * self.seed + 4 * number

    def _total(self, emissions: list[Emission]) -> np.ndarray:
        return log_sum_exp(np.hstack([each.log_prior for each in emissions]).reshape(len(self.rows), -1), 1)
