"""The bodies and heads that networks are made of. Each takes flat rows, (n, size)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from tf_keras.layers import Layer

from bcde_tf.checks import Shape
from bcde_tf.likelihoods.gaussian import MIN_VARIANCE
from bcde_tf.models.distributions import tfd
from bcde_tf.models.space import Given, Space

MOMENTUM = 0.99
EPSILON = 1e-3
HeadInputs = tuple[Sequence[tf.Tensor], Given]
"""What a distribution layer gets: the outputs of its head, and what a likelihood reads beside them."""


class NormalizedDense(Layer):
    """A dense layer and batch norm. The rows may be `groups` equal batches, each normalised by its own statistics."""

    def __init__(self, units: int, name: str) -> None:
        super().__init__(name=name)
        self.units = units

    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [shape[-1], self.units], initializer="glorot_uniform")
        self.bias = self.add_weight("bias", [self.units], initializer="zeros")
        self.gamma = self.add_weight("gamma", [self.units], initializer="ones")
        self.beta = self.add_weight("beta", [self.units], initializer="zeros")
        self.moving_mean = self.add_weight("moving_mean", [self.units], initializer="zeros", trainable=False)
        self.moving_variance = self.add_weight("moving_variance", [self.units], initializer="ones", trainable=False)

    def call(self, rows: tf.Tensor, training: bool = False, groups: int = 1) -> tf.Tensor:
        product = rows @ self.kernel
        if not training:
            gain = self.gamma * tf.math.rsqrt(self.moving_variance + EPSILON)
            return product * gain + (self.beta + gain * (self.bias - self.moving_mean))
        # Subtracting the batch mean cancels the bias, so it reaches only the moving mean.
        batches = tf.reshape(product, [groups, -1, self.units])
        normalized, mean, variance = normalize(batches, self.gamma.value(), self.beta.value())
        for moving, batch in ((self.moving_mean, mean + self.bias), (self.moving_variance, variance)):
            moving.assign_add((1 - MOMENTUM) * (batch - moving), read_value=False)
        return tf.reshape(normalized, [-1, self.units])


@tf.custom_gradient
def normalize(batches: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
    """Batch norm of (groups, rows, units), and the groups' average mean and variance, which carry no gradient.

    The gradient is written out, since the automatic one takes twice the operations.
    """
    rows, all_rows = tf.constant([1]), tf.constant([0, 1])
    mean = tf.reduce_mean(batches, rows, keepdims=True)
    centred = batches - mean
    variance = tf.reduce_mean(centred * centred, rows, keepdims=True)
    per_deviation = tf.math.rsqrt(variance + EPSILON)
    gain = gamma * per_deviation

    def gradient(upstream: tf.Tensor, *unused: tf.Tensor) -> tuple[tf.Tensor, ...]:
        of_beta = tf.reduce_sum(upstream, rows, keepdims=True)
        of_gamma = tf.reduce_sum(upstream * centred, rows, keepdims=True) * per_deviation
        count = tf.cast(tf.shape(batches)[1], tf.float32)
        of_batches = gain * (upstream - of_beta / count - centred * (of_gamma * per_deviation / count))
        return of_batches, tf.reduce_sum(of_gamma, all_rows), tf.reduce_sum(of_beta, all_rows)

    return (centred * gain + beta, tf.reduce_mean(mean, all_rows), tf.reduce_mean(variance, all_rows)), gradient


@tf.custom_gradient
def elu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """`tf.nn.elu` with one plain exponential for both passes. XLA's has a slow expm1, and a second for the gradient."""
    # XLA stores what a costly operation gives. With a division last, that is y, and not the exponential as well.
    growth = tf.exp(tf.clip_by_value(-x, 0, 30))
    y = (tf.maximum(x, 0) + (1 - growth)) / growth
    return y, lambda upstream: upstream * (tf.minimum(y, 0) + 1)


class MLP(Layer):
    """The paper's body: two batch-normalised hidden layers of ELUs."""

    def __init__(self, width: int) -> None:
        super().__init__(name="mlp")
        self.hidden = [NormalizedDense(width, f"hidden_{i}") for i in range(2)]

    def call(self, rows: tf.Tensor, training: bool = False, groups: int = 1) -> tf.Tensor:
        for layer in self.hidden:
            rows = elu(layer(rows, training=training, groups=groups))
        return rows


class Towers(Layer):
    """Gives each part of a row, in its own shape, to its own encoder, and all their features to a trunk."""

    def __init__(self, shapes: Sequence[Shape], encoders: Sequence[Layer | None], trunk: Layer | None) -> None:
        super().__init__(name="towers")
        self.shapes = shapes
        self.encoders = [tf_keras.layers.Identity() if encoder is None else encoder for encoder in encoders]
        self.trunk = trunk

    def call(self, rows: tf.Tensor, training: bool = False) -> tf.Tensor:
        parts = tf.split(rows, [math.prod(shape) for shape in self.shapes], -1)
        features = [
            flatten(encoder(tf.reshape(part, [-1, *(shape or [1])]), training=training))
            for part, shape, encoder in zip(parts, self.shapes, self.encoders, strict=True)
        ]
        joined = tf.concat(features, -1)
        return joined if self.trunk is None else self.trunk(joined, training=training)


class GaussianHead(Layer):
    """Features to the mean and variance of a latent layer, which `distribution` turns into a `tfd.Normal`."""

    def __init__(self, size: int) -> None:
        super().__init__(name="head")
        self.outputs = [NormalizedDense(size, "mean"), NormalizedDense(size, "variance")]
        self.distribution = tfp.layers.DistributionLambda(self._normal, convert_to_tensor_fn=tfd.Distribution.mode)

    @staticmethod
    def _normal(inputs: HeadInputs) -> tfd.Normal:
        (mean, variance), _ = inputs
        return tfd.Normal(mean, tf.sqrt(tf.nn.softplus(variance) + MIN_VARIANCE))

    def call(self, features: tf.Tensor, training: bool = False, groups: int = 1) -> list[tf.Tensor]:
        return [layer(flatten(features), training=training, groups=groups) for layer in self.outputs]


class ObservationHead(Layer):
    """Features to the outputs that a likelihood asks for, which `distribution` turns into p(x | z) or p(y | z).

    Features that have an image's height and width are mapped pixel by pixel, as by a 1x1 convolution.

    Attributes:
        likelihood_layers: Those that hold the likelihoods' own weights.
    """

    def __init__(self, space: Space) -> None:
        super().__init__(name="head")
        self.shape, self.sizes = space.shape, tuple(space.outputs.items())
        in_order = all(np.array_equal(group.decoded, np.arange(space.size)) for group in space.groups)
        self._in_order = in_order and set(space.outputs.values()) == {space.size}
        own = space.make_layers()
        self.likelihood_layers = list(own.values())

        def distribution(inputs: HeadInputs) -> tfd.Distribution:
            outputs, given = inputs
            return space.distribution(outputs, own, given)

        # Nothing takes it for a tensor, and a mode may cost as much as a draw.
        self.distribution = tfp.layers.DistributionLambda(distribution, convert_to_tensor_fn=lambda _: tf.zeros([]))

    def build(self, shape: tf.TensorShape) -> None:
        self.per_pixel = self._in_order and len(shape) > 2 and tuple(shape[1:-1]) == self.shape[:-1]
        self.outputs = [
            tf_keras.layers.Dense(self.shape[-1] if self.per_pixel else size, name=name) for name, size in self.sizes
        ]

    def call(self, features: tf.Tensor, **unused: Any) -> list[tf.Tensor]:
        return [flatten(layer(features if self.per_pixel else flatten(features))) for layer in self.outputs]

    def start_biases(self, biases: Sequence[np.ndarray | None]) -> None:
        """Set the biases that are still zero, so that a trained model keeps its own."""
        for layer, bias in zip(self.outputs, biases, strict=True):
            if bias is not None and not layer.bias.numpy().any():
                layer.bias.assign(bias.reshape(-1, layer.units).mean(0).astype(np.float32))


def flatten(features: tf.Tensor) -> tf.Tensor:
    return tf.reshape(features, [-1, math.prod(features.shape[1:])])
