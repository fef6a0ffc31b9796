"""Keras's randomness as a function of our seeds. Keras has no public way to it, so tests guard its private names."""

import contextlib
import contextvars
import itertools
import random
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tf_keras import layers
from tf_keras.src import backend

from bcde_tf.models.distributions import Noise

_NOISY = layers.Dropout, layers.GaussianNoise, layers.GaussianDropout, layers.AlphaDropout
_step: contextvars.ContextVar[tuple[Noise, Iterator[int]]] = contextvars.ContextVar("step")


@contextlib.contextmanager
def initializer_seed(seed: str) -> Iterator[None]:
    """Seed Keras's initialisers, users' included. `set_random_seed` would also reseed the caller's own generators."""
    previous = getattr(backend._SEED_GENERATOR, "generator", None)
    backend._SEED_GENERATOR.generator = random.Random(seed)
    try:
        yield
    finally:
        backend._SEED_GENERATOR.generator = previous


@contextlib.contextmanager
def layer_noise(noise: Noise) -> Iterator[None]:
    """Within this, the layers that `follow_the_step` has met draw from `noise`."""
    token = _step.set((noise, itertools.count()))
    try:
        yield
    finally:
        _step.reset(token)


def follow_the_step(body: layers.Layer) -> None:
    """Keras's own generator is ignored by XLA, is refused under op determinism, and starts anew when a run resumes."""
    for layer in (body, *body.submodules):
        if isinstance(layer, _NOISY):
            layer._random_generator = _Stateless()


class _Stateless:
    """What those layers ask of a generator."""

    def dropout(self, inputs: tf.Tensor, rate: float, noise_shape: Any = None) -> tf.Tensor:
        return tf.nn.experimental.stateless_dropout(inputs, rate, _seed(), noise_shape=noise_shape)

    def random_normal(self, shape: Any, mean: float = 0.0, stddev: float = 1.0, dtype: Any = "float32") -> tf.Tensor:
        return tf.random.stateless_normal(shape, _seed(), mean, stddev, dtype)

    def random_uniform(self, shape: Any) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, _seed())


def _seed() -> tf.Tensor:
    if (step := _step.get(None)) is None:
        return tf.constant([random.getrandbits(31), 0])
    return tf.bitcast(step[0](f"layer/{next(step[1])}", tf.TensorShape([2])), tf.int32)
