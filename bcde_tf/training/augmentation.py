"""A user's function that changes each training batch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from bcde_tf.models.contract import Parts

Batch = dict[str, tf.Tensor]
Augment = Callable[[Batch, tf.Tensor], Mapping[str, tf.Tensor]]
PROBES = 4


def augmented(augment: Augment, batch: Mapping[str, Any], seed: tf.Tensor | int, step: tf.Tensor | int) -> Batch:
    """Its randomness is a function of the run's seed and the step alone."""
    key = tf.stack([tf.cast(seed, tf.int64) % (2**31 - 1), tf.cast(step, tf.int64)])
    result = augment(dict(batch), tf.cast(key, tf.int32))
    if not isinstance(result, Mapping) or result.keys() != batch.keys():
        found = list(result) if isinstance(result, Mapping) else type(result).__name__
        raise ValueError(f"augment must return a mapping with the batch's keys {list(batch)}, not {found}")
    for name, rows in batch.items():
        if not rows.shape.is_compatible_with(result[name].shape):
            raise ValueError(f"augment changed the shape of {name} from {rows.shape} to {result[name].shape}")
    return {name: tf.ensure_shape(result[name], rows.shape) for name, rows in batch.items()}


def probe(augment: Any, batch: Mapping[str, np.ndarray], parts: Parts) -> list[str]:
    """Try it before training, and return a summary of what it did, by which a checkpoint knows it again."""
    if not callable(augment):
        raise ValueError(f"augment must be a function of a batch and a seed, not {type(augment).__name__}")
    tensors = {name: tf.constant(rows) for name, rows in batch.items()}
    summary = []
    for step in range(PROBES):
        first, again = (augmented(augment, tensors, 0, step) for _ in range(2))
        for name in sorted(batch):
            rows = parts.spaces[name[0]].check_support(f"{name}, after augment,", first[name].numpy())
            if not np.array_equal(rows, again[name], equal_nan=True):
                raise ValueError("augment must take its randomness from its seed, as tf.random.stateless_uniform does")
            change = np.nan_to_num(abs(rows.astype(np.float64) - batch[name]))
            summary.append(f"{change.mean():.3g}")
    return summary
