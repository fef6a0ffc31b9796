"""Batch-normalised convolutional bodies, made of stock Keras layers."""

from collections.abc import Sequence

import tf_keras
from tf_keras import layers


def conv_encoder(filters: Sequence[int] = (32, 64, 128, 256)) -> tf_keras.Sequential:
    """An encoder of (height, width, channels) images: each 4x4 convolution halves the height and width."""
    stack = []
    for count in filters:
        stack += _normalized(layers.Conv2D(count, 4, 2, "same", use_bias=False))
    return tf_keras.Sequential(stack)


def conv_decoder(shape: Sequence[int], filters: Sequence[int] = (256, 128, 64, 32)) -> tf_keras.Sequential:
    """A decoder to images of `shape`: a dense layer, then transposed convolutions that double the height and width."""
    factor = 2 ** len(filters)
    if len(shape) != 3 or shape[0] % factor or shape[1] % factor:
        raise ValueError(f"shape must be (height, width, channels) with sides that {factor} divides, not {shape}")
    height, width = shape[0] // factor, shape[1] // factor
    stack = _normalized(layers.Dense(height * width * filters[0], use_bias=False))
    stack.append(layers.Reshape((height, width, filters[0])))
    for count in (*filters[1:], filters[-1]):
        stack += _normalized(layers.Conv2DTranspose(count, 4, 2, "same", use_bias=False))
    return tf_keras.Sequential(stack)


def _normalized(layer: layers.Layer) -> list[layers.Layer]:
    return [layer, layers.BatchNormalization(), layers.ELU()]
