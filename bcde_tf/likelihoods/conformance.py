"""Trying a likelihood on made-up outputs, so that one which breaks its contract is refused before training."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import special
from tensorflow_probability import distributions as tfd

from bcde_tf.data.supports import BOUNDS, DISCRETE, Support
from bcde_tf.likelihoods.base import Component, Likelihood
from bcde_tf.likelihoods.groups import Group, Groups
from bcde_tf.likelihoods.rows import covers_row

BATCH = (2, 3)
"""Draws of z, and rows."""
SAMPLES = 400


class Form(NamedTuple):
    """What a likelihood turned out to be.

    Attributes:
        covers_row: Whether it is a distribution of all its values together.
        closed: Whether it has components. Otherwise it is answered from draws.
        features: How many our encoders read in place of its values, or 0.
    """

    covers_row: bool
    closed: bool
    features: int


_known: dict[tuple[object, ...], Form] = {}


def form_of(group: Group) -> Form:
    """Raise `ValueError` if the group's likelihood breaks its contract."""
    key = group.key
    if key not in _known:
        try:
            with tf.init_scope():
                _known[key] = _try(group)
        except (ValueError, TypeError, AttributeError, IndexError, NotImplementedError, tf.errors.OpError) as error:
            name = type(group.likelihood).__name__
            raise ValueError(f"the likelihood {name} breaks the contract of a Likelihood: {error}") from error
    return _known[key]


def check_blanks(name: str, array: np.ndarray, groups: Groups) -> None:
    """A likelihood of a whole row cannot leave out some of its values."""
    for group in groups:
        if form_of(group).covers_row and array.dtype.kind == "f":
            blank = np.isnan(group.take(array)).reshape(len(array), group.size)
            partly_blank = blank.any(1) & ~blank.all(1)
            if partly_blank.any():
                scorer = f"{type(group.likelihood).__name__} scores its values only all together"
                raise ValueError(f"{name} has a blank in row {partly_blank.argmax()}, but {scorer}")


def _try(group: Group) -> Form:
    likelihood = group.likelihood
    _check_declarations(group)
    # Positive, since a likelihood may take an output for a scale as it is.
    generator = np.random.default_rng(0)
    shape = (*BATCH, len(group.decoded) * likelihood.output_width)
    outputs = [tf.constant(generator.uniform(0.2, 1.0, shape), tf.float32) for _ in likelihood.outputs]
    x = tf.ones([BATCH[1], group.grid.x_size]) if group.grid.x_size else None
    offered = {"layer": likelihood.make_layer(group.grid), "x": x, "linear": tf.zeros([BATCH[1], group.size])}
    if offered["layer"] is not None and not offered["layer"].weights:
        raise ValueError("make_layer must return a layer that is built, and this one has no weights yet")
    distribution = group.distribution(outputs, tf.ones(group.size), tf.ones(group.size), **offered)
    if not isinstance(distribution, tfd.Distribution):
        raise ValueError(f"distribution must return a TFP distribution, not a {type(distribution).__name__}")
    _check_shapes(distribution, group.size)

    draws = tf.cast(distribution.sample(seed=(0, 0)), tf.float32)
    log_prob = distribution.log_prob(draws)
    distribution.mode()
    components = likelihood.as_mixture(distribution)
    if components is not None and likelihood.support not in ("real", *DISCRETE):
        raise ValueError("as_mixture needs a support that is real or discrete")
    if components is not None and covers_row(distribution):
        _check_marginals(likelihood, components, tf.cast(distribution.sample(SAMPLES, seed=(0, 1)), tf.float32).numpy())
    elif components is not None:
        _check_components(likelihood, components, draws.numpy(), log_prob.numpy())
    features = likelihood.for_encoders(draws[0])
    return Form(covers_row(distribution), components is not None, 0 if features is None else features.shape[-1])


def _check_declarations(group: Group) -> None:
    likelihood, names = group.likelihood, group.likelihood.outputs
    if isinstance(names, str) or not names or len(set(names)) < len(names):
        raise ValueError(f"outputs must be a tuple of different names, not {names!r}")
    kinds = ["real"] if likelihood.continuous else [kind for kind in BOUNDS if kind not in ("real", "fine")]
    if likelihood.support not in kinds:
        raise ValueError(f"with continuous={likelihood.continuous}, support must be one of {kinds}")
    if len(np.intersect1d(group.decoded, np.arange(group.size))) != len(group.decoded) or not len(group.decoded):
        raise ValueError(f"decoded must give different places from 0 to {group.size - 1}")


def _check_shapes(distribution: tfd.Distribution, size: int) -> None:
    found = tuple(distribution.batch_shape), tuple(distribution.event_shape)
    of_each_value, of_a_row = ((*BATCH, size), ()), (BATCH, (size,))
    if found not in (of_each_value, of_a_row):
        raise ValueError(
            f"for outputs that start with the shape {BATCH}, the batch and event shapes must be "
            f"{of_each_value} or {of_a_row}, and not {found}"
        )


def _check_components(
    likelihood: Likelihood, components: list[Component], values: np.ndarray, log_prob: np.ndarray
) -> None:
    """They must give the values the probabilities that the distribution gives them."""
    total = np.zeros(values.shape)
    for loc, scale, log_weight in (map(np.asarray, Component(*each)) for each in components):
        if likelihood.continuous:
            each = np.exp(-0.5 * np.square((values - loc) / scale)) / (scale * np.sqrt(2 * np.pi))
        else:
            low, high = _cells(Support.of(likelihood.support), values.astype(np.float64))
            each = special.expit((high - loc) / scale) - special.expit((low - loc) / scale)
        total += np.exp(log_weight) * each
    if not np.allclose(total, np.exp(log_prob), rtol=1e-2, atol=1e-6):
        raise ValueError("the components of as_mixture are not those of its distribution")


def _check_marginals(likelihood: Likelihood, components: list[Component], samples: np.ndarray) -> None:
    """Their cdf at the first sample must be the share of samples up to it."""
    values, total = samples[0].astype(np.float64), np.zeros(samples.shape[1:])
    for loc, scale, log_weight in (map(np.asarray, Component(*each)) for each in components):
        if likelihood.continuous:
            total += np.exp(log_weight) * special.ndtr((values - loc) / scale)
        else:
            total += np.exp(log_weight) * special.expit(
                (_cells(Support.of(likelihood.support), values)[1] - loc) / scale
            )
    if abs(total - (samples <= samples[0]).mean(0)).max() > 3 / np.sqrt(SAMPLES):
        raise ValueError("the components of as_mixture are not the marginals of its distribution")


def _cells(support: Support, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between which points a logistic gives each value."""
    low, high = (np.sqrt(values), np.sqrt(values + 1)) if support.kind == "count" else (values - 0.5, values + 0.5)
    return np.where(values > support.low, low, -np.inf), np.where(values < support.high, high, np.inf)
