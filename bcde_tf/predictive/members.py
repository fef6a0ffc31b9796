"""The two sorts of member: a BCDE, and a guide with the plain shape of its residuals."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from bcde_tf.models.bcde import BCDE
from bcde_tf.models.decoding import Decoder
from bcde_tf.models.groups import Likelihoods
from bcde_tf.models.likelihoods import Bernoulli, DiscretizedLogistic, Likelihood
from bcde_tf.predictive import noise as noises
from bcde_tf.predictive.emission import Emission, Whitening
from bcde_tf.predictive.guides import Guidance
from bcde_tf.predictive.links import Links

SMALLEST_SPREAD = 1e-3
"""Of a column that was constant in a member's own rows, and not in all."""


class Context(NamedTuple):
    """What members know of some rows.

    Attributes:
        x: The rows that networks see.
        block: As for a `Decoder`.
        distance, lead: Those of `Seen`. Left-out pairs have none, and nor has a part that is taken.
    """

    x: np.ndarray
    guidance: Guidance
    links: Links
    block: int = 0
    distance: np.ndarray | None = None
    lead: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Context":
        return Context(self.x[rows], self.guidance.take(rows), self.links, self.block)


@dataclasses.dataclass(frozen=True)
class Network:
    """A BCDE over the raw latents or, if it is guided, over what the guide leaves of them.

    Attributes:
        axes: Directions of the noise, those that move y most first. Shared noise is most even along the first.
    """

    model: BCDE
    guided: bool
    axes: np.ndarray | None = None

    @functools.cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.model)

    @functools.cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray, Whitening]:
        space = self.model.parts.y
        mixed = np.flatnonzero(space.mixed)
        matrix = space.whitening.numpy()[np.ix_(mixed, mixed)] if len(mixed) else np.empty((0, 0))
        shift, scale = np.where(space.continuous, space.shift, 0), np.where(space.continuous, space.scale, 1)
        return shift, scale, Whitening(mixed, np.linalg.inv(matrix.astype(np.float64)))

    def shared(self, context: Context, count: int, seed: int, y: np.ndarray | None = None) -> Emission:
        """At `count` draws whose noise all rows share."""
        noise = noises.normals(count, self.decoder.size, seed)
        return self.emit(context, (noise if self.axes is None else noise @ self.axes)[:, None], seed, y)

    def emit(
        self, context: Context, noise: np.ndarray, seed: int, y: np.ndarray | None = None, fresh: bool = False
    ) -> Emission:
        """At the draws of z that `noise`, (draws, rows or 1, size), gives.

        Args:
            y: Rows as `targets` gives them. The draws are then from q(z | x, y), and weighed to stand for the prior's.
            fresh: Whether each row should get other draws of an opaque column.
        """
        links, (shift, scale, whitening) = context.links, self._units
        x = self.inputs(context, self.guided, self.decoder.inputs)
        decoded = self.decoder(x, noise, y, block=context.block, seed=seed if fresh else None)
        location, unit = self.frame(context, self.guided)
        spread = np.where(links.spread > 0, links.spread, 1)
        factor = np.where(scale > 0, unit * scale / spread, SMALLEST_SPREAD)
        chance = noises.uniforms(len(noise), len(whitening.columns), seed + 2).T[None]
        log_prior = decoded.log_ratio.astype(np.float64) - np.log(len(noise))
        offset = links.standard(location + unit * shift)
        return Emission(*decoded[:3], offset, factor, log_prior, links.coarse, whitening, chance)

    @staticmethod
    def frame(context: Context, guided: bool) -> tuple[np.ndarray, np.ndarray]:
        """The raw latents are location + unit * what the BCDE gives. A residual would lose a coarse column's steps."""
        links, guidance = context.links, context.guidance
        used = guided & ~links.coarse & (links.spread > 0)
        return np.where(used, links.raw(guidance.location), 0), np.where(used, links.spread * guidance.scale, 1)

    @staticmethod
    def inputs(context: Context, guided: bool, size: int) -> np.ndarray:
        """With few targets, x ends in the guide's locations. Unguided BCDEs get zeros, and so share a compiled step."""
        if size == context.x.shape[1]:
            return context.x
        return np.c_[context.x, context.guidance.location * guided]

    @classmethod
    def targets(cls, context: Context, guided: bool, rows: np.ndarray, latents: np.ndarray) -> np.ndarray:
        """What the BCDE sees of y: a coarse column's value, and of any other its latent."""
        if context.links.coarse.all():
            return rows
        location, unit = cls.frame(context, guided)
        return np.where(context.links.coarse, rows, (context.links.raw(latents) - location) / unit)


@dataclasses.dataclass(frozen=True)
class Shape:
    """The guide alone: its location, plus its scale times a residual from one small mixture for all rows.

    Attributes:
        loc, scale: The components' coordinates, (columns, components).
        columns, unmixing: Those of a `Whitening`.
    """

    loc: np.ndarray
    scale: np.ndarray
    log_prior: np.ndarray
    columns: np.ndarray
    unmixing: np.ndarray

    def emit(self, context: Context) -> Emission:
        shape = len(context.x), len(self.loc), 1, len(self.log_prior)
        parts = (np.broadcast_to(p.astype(np.float32)[:, None], shape) for p in (self.loc, self.scale, 0 * self.loc))
        loc, scale, log_weight = parts
        log_prior, whitening = np.broadcast_to(self.log_prior, shape[::3]), Whitening(self.columns, self.unmixing)
        chance, (offset, factor) = np.zeros((1, len(self.columns), shape[3])), context.guidance
        return Emission(loc, scale, log_weight, offset, factor, log_prior, context.links.coarse, whitening, chance)


def supports_of(likelihoods: Likelihoods, size: int) -> tuple[str, ...]:
    """The kind of each column's support, for an array that has these likelihoods."""

    def kind(likelihood: Likelihood) -> str:
        if likelihood.continuous:
            return "real"
        named = {Bernoulli(): "bit", DiscretizedLogistic(): "byte"}
        return named.get(likelihood, "count" if getattr(likelihood, "counts", False) else "whole")

    return (kind(likelihoods),) * size if isinstance(likelihoods, Likelihood) else tuple(map(kind, likelihoods))
