"""Convolutional bodies, made of stock Keras layers."""

from collections.abc import Sequence

import tf_keras
from tf_keras import layers


def conv_encoder(filters: Sequence[int] = (32, 64, 128, 256), *, batch_norm: bool = True) -> tf_keras.Sequential:
    """An encoder of (height, width, channels) images: each 4x4 convolution halves the height and width."""
    stack = []
    for count in filters:
        stack += _activated(layers.Conv2D(count, 4, 2, "same", use_bias=not batch_norm))
    return tf_keras.Sequential(stack)


def conv_decoder(
    shape: Sequence[int], filters: Sequence[int] = (256, 128, 64, 32), *, batch_norm: bool = True
) -> tf_keras.Sequential:
    """A decoder to images of `shape`: a dense layer, then transposed convolutions that double the height and width."""
    factor = 2 ** len(filters)
    if len(shape) != 3:
        raise ValueError(f"shape must be (height, width, channels), not {shape}")
    height, width = (-(-side // factor) for side in shape[:2])
    stack = _activated(layers.Dense(height * width * filters[0], use_bias=not batch_norm))
    stack.append(layers.Reshape((height, width, filters[0])))
    for count in (*filters[1:], filters[-1]):
        stack += _activated(layers.Conv2DTranspose(count, 4, 2, "same", use_bias=not batch_norm))
    if shape[0] % factor or shape[1] % factor:
        stack.append(layers.Cropping2D([(0, -side % factor) for side in shape[:2]]))
    return tf_keras.Sequential(stack)


def _activated(layer: layers.Layer) -> list[layers.Layer]:
    """Batch norm brings its own bias, so it follows a layer that has none."""
    return [layer, layers.ELU()] if layer.use_bias else [layer, layers.BatchNormalization(), layers.ELU()]
