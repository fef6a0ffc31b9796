"""A model as a member of a predictive mixture, and as the only member of its own."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bcde_tf.data.tables.schema import Read, Schema
from bcde_tf.likelihoods.categorical import ClassLabel, choose_categorical
from bcde_tf.models import linearisation
from bcde_tf.models.decoding import Decoder
from bcde_tf.models.space import Space
from bcde_tf.predictive import noise as shared_noise
from bcde_tf.predictive.components import Family
from bcde_tf.predictive.distribution import PredictiveDistribution
from bcde_tf.predictive.emission import Emission
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.marginals import Marginals
from bcde_tf.predictive.members import DRAWS_A_CALL, Context, Known, LocationScale, Preprocessor
from bcde_tf.predictive.mixture import Mixture
from bcde_tf.predictive.whitened import Whitening

SMALLEST_SPREAD = 1e-3
"""Of a column that was constant in a member's own rows, and not in all."""
PROBED_DRAWS = 4
"""For each value of a draw's noise."""


@dataclasses.dataclass(frozen=True)
class ModelMember:
    """A model of the discrete columns' values, and of the others after their links.

    Attributes:
        residual: Whether it models what the baseline leaves of those others.
        noise_axes: Directions of the noise, those that move y most first. Shared noise is most even along the first.
    """

    decoder: Decoder
    residual: bool = False
    noise_axes: np.ndarray | None = None
    has_latent = True

    @property
    def from_draws(self) -> np.ndarray:
        return self.decoder.from_draws

    def emit(self, context: Context, draws: int, seed: int) -> Emission:
        return self.emit_at(context, self._shared_noise(draws, seed), seed)

    def emit_near(self, context: Context, known: Known, draws: int, seed: int) -> Emission:
        """The encoders propose the draws for whole rows. For others, a linear model of the decoder does if it can."""
        if not known.complete and not self.from_draws.any():
            draws = max(draws, 2 * DRAWS_A_CALL)
            emit_at = functools.partial(self.emit_at, context, seed=seed)
            return linearisation.emit_near(emit_at, self.decoder.noise_size, context.links, known, draws, seed)
        links = context.links
        y = model_targets(context, self.residual, known.rows, np.where(links.varies, known.transformed, 0))
        return self.emit_at(context, self._shared_noise(draws, seed), seed, y=y, infer=known.complete)

    def sample(self, context: Context, generator: np.random.Generator) -> np.ndarray:
        rows = len(context.x)
        noise = generator.standard_normal((1, rows, self.decoder.noise_size))
        emission = self.emit_at(context, noise, int(generator.integers(2**31)), shared_points=False)
        return emission.sample(np.arange(rows), np.zeros(rows, int), generator)

    def emit_at(self, context: Context, noise: np.ndarray, seed: int, **decoding: Any) -> Emission:
        """At the draws of z that `noise` gives. It and `decoding` are as for a `Decoder`."""
        links, (shift, scale, whitening) = context.links, self._units
        x = model_inputs(context, self.residual, self.decoder.parts.x.size)
        decoded = self.decoder(x, noise, batch_size=context.batch_size, seed=seed, **decoding)
        baseline = _baseline_of(context, self.residual)
        offset = links.standardise(baseline.location + baseline.scale * shift)
        factor = np.where(scale > 0, baseline.scale * scale / np.where(links.varies, links.spread, 1), SMALLEST_SPREAD)
        family = np.select([decoded.points, links.discrete], [Family.POINT, Family.LOGISTIC], Family.GAUSSIAN)
        log_weight = decoded.log_weight.astype(np.float64) - np.log(len(noise))
        uniforms = shared_noise.uniforms(len(noise), len(whitening.columns), seed + 2).T[None]
        return Emission(decoded.mixtures, family, offset, factor, log_weight, whitening, uniforms)

    def with_noise_axes(self, context: Context) -> "ModelMember":
        """From a regression of its means on the noise, at these rows."""
        size = self.decoder.noise_size
        probes = shared_noise.normals(PROBED_DRAWS * size, size, 0)
        means = self.emit_at(context, probes[:, None], 0).marginals().mean()
        slopes = (means @ probes).reshape(-1, size)
        _, axes = np.linalg.eigh(slopes.T @ slopes)
        return dataclasses.replace(self, noise_axes=axes.T[::-1].copy())

    def _shared_noise(self, draws: int, seed: int) -> np.ndarray:
        noise = shared_noise.normals(draws, self.decoder.noise_size, seed)
        return (noise if self.noise_axes is None else noise @ self.noise_axes)[:, None]

    @functools.cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray, Whitening]:
        """What takes the likelihood's values back to those that the model was given."""
        space = self.decoder.parts.y
        columns = np.flatnonzero(space.mixed)
        matrix = space.whitening.numpy()[np.ix_(columns, columns)] if len(columns) else np.empty((0, 0))
        return *space.units, Whitening(columns, np.linalg.inv(matrix.astype(np.float64)))


def model_inputs(context: Context, residual: bool, size: int) -> np.ndarray:
    """With few targets, x ends in the baseline's locations.

    Other models get zeros there, and so share a compiled step.
    """
    if size == context.x.shape[1]:
        return context.x
    hints = context.baseline.location
    return np.c_[context.x, hints if residual else np.zeros(hints.shape)]


def model_targets(context: Context, residual: bool, rows: np.ndarray, transformed: np.ndarray) -> np.ndarray:
    """What a model sees of y, from its rows and from the same after `Links.transform`."""
    links = context.links
    if links.discrete.all():
        return rows
    baseline = _baseline_of(context, residual)
    return np.where(links.discrete, rows, (links.unstandardise(transformed) - baseline.location) / baseline.scale)


def _baseline_of(context: Context, residual: bool) -> LocationScale:
    """A value after its link is the location, plus the scale times the model's.

    A residual would lose a discrete one's steps.
    """
    links, (location, scale) = context.links, context.baseline
    used = ~links.discrete & links.varies & residual
    return LocationScale(np.where(used, links.unstandardise(location), 0), np.where(used, links.spread * scale, 1))


@dataclasses.dataclass(frozen=True)
class SpaceSchema(Schema):
    """Reads rows as the model's other methods do, except that a target may be blank."""

    space: Any = None

    @classmethod
    def of(cls, space: Space) -> "SpaceSchema":
        return cls((), space.names, space.name == "y", space.shape, block=space.supports, space=space)

    def read(self, name: str, data: Any, beside: Collection[str] = ()) -> Read:
        rows = self.space.check(name, data, blanks=self.target)
        return Read(rows.reshape(len(rows), self.space.size), set())


def as_mixture(decoder: Decoder) -> Mixture:
    """The model by itself, with no link but its own scaling and no calibration."""
    x, y = (SpaceSchema.of(space) for space in decoder.parts.spaces.values())
    centre, spread = decoder.parts.y.units
    links = dataclasses.replace(Links.of(y.supports), centre=centre, spread=spread)
    return Mixture(x, y, links, Preprocessor(), (ModelMember(decoder),), np.ones(1), np.ones(len(links)))


class ModelDistribution(PredictiveDistribution):
    """That of a single model, whose categories are in its likelihoods and not in a table's schema."""

    def probabilities(self, name: str | None = None) -> pd.DataFrame:
        assert isinstance(self._schema, SpaceSchema)
        column, group = choose_categorical(self._schema.space, name)
        if not isinstance(group.likelihood, ClassLabel):
            chances = self.mean().reshape(len(self), self._targets)[:, group.columns]
            return pd.DataFrame(chances, self._index, [self._schema.names[each] for each in group.columns])
        classes = group.likelihood.classes

        def of_each_class(rows: np.ndarray, marginals: Marginals) -> np.ndarray:
            up_to_each = [
                marginals.cdf(np.full((len(rows), self._targets), float(label)))[:, column] for label in classes
            ]
            given = self._given[rows, column, None]
            return np.where(np.isnan(given), np.diff(up_to_each, axis=0, prepend=0).T, given == classes)

        return pd.DataFrame(self._ask(of_each_class, width=len(classes)), self._index, list(classes))
