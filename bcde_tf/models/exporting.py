"""A model as a SavedModel, which runs wherever TensorFlow does, without this library."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from bcde_tf.models.contract import Parts
from bcde_tf.models.distributions import tfd
from bcde_tf.models.space import Space

RESOLUTION = 1e-3
"""As a share of a column's scale. If float32 is coarser than this at a column's mean, the rows are in float64."""


def export(parts: Parts, p_y_given: Callable[[tf.Tensor], tfd.Distribution], folder: Path) -> None:
    if folder.exists() and not (folder / "saved_model.pb").exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} holds other files: give export a new folder")
    dtype = tf.float32 if all(map(_fits_float32, parts.spaces.values())) else tf.float64
    x, y = (tf.TensorSpec([None, *space.shape], dtype, side) for side, space in parts.spaces.items())

    @tf.function(input_signature=[x], autograph=False)
    def mean(x: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"mean": p_y_given(x).mean()}

    @tf.function(input_signature=[x], autograph=False)
    def sample(x: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"sample": p_y_given(x).sample()}

    @tf.function(input_signature=[x, y], autograph=False)
    def log_prob(x: tf.Tensor, y: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"log_prob": p_y_given(x).log_prob(y)}

    module = tf.Module()
    module.weights = list(parts.weights().values())
    signatures = {"mean": mean, "sample": sample, "log_prob": log_prob}
    tf.saved_model.save(
        module, str(folder), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )


def _fits_float32(space: Space) -> bool:
    shift, scale = space.units
    return bool((abs(shift) * np.finfo(np.float32).eps <= RESOLUTION * np.where(scale > 0, scale, np.inf)).all())
