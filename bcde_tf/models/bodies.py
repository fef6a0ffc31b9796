"""The user's own networks: their copies, and the losses that they add."""

import contextlib
import contextvars
import copy
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras.layers import Layer

from bcde_tf.models import configs

_losses: contextvars.ContextVar[dict[int, list[tf.Tensor]]] = contextvars.ContextVar("losses")


class Template:
    """Makes a copy of a user's layer for each network that needs one.

    Each copy starts from the weights that the layer had. Its frozen parts are made once, and all copies share them.

    Args:
        from_scratch: Take only the layer's config, so that each copy has new weights of its own.
    """

    def __init__(self, role: str, layer: Layer, from_scratch: bool) -> None:
        self.role, self.config = role, configs.to_config(role, layer)
        kept = [] if from_scratch else _parts(layer)
        self._weights = [part.get_weights() for part in kept]
        self._frozen = [_is_frozen(part) for part in kept]
        self._first: Layer | None = None

    @property
    def is_built(self) -> bool:
        return any(self._weights)

    def copy(self) -> Layer:
        """Once it is built, `start` must be called with it."""
        if self._first is not None and any(self._frozen):
            parts = zip(_parts(self._first), self._frozen, strict=True)
            return _clone(self._first, {id(part) for part, frozen in parts if frozen})
        # Some layers take entries out of the config that they are made from.
        self._first = tf_keras.saving.deserialize_keras_object(copy.deepcopy(self.config), safe_mode=True)
        return self._first

    def start(self, built_copy: Layer) -> None:
        for part, weights in zip(_parts(built_copy), self._weights, strict=False):
            own = part.get_weights()
            if weights and list(map(np.shape, own)) != list(map(np.shape, weights)):
                raise ValueError(
                    f"{self.role} was built for other inputs, or only in part: its layer {part.name} has weights of "
                    f"the shapes {list(map(np.shape, weights))}, and needs {list(map(np.shape, own))}"
                )
            if weights:
                part.set_weights(weights)


def _is_graph(layer: Layer) -> bool:
    """Whether it is a sequential or a functional model, whose layers can be told apart."""
    return isinstance(layer, tf_keras.Sequential) or (isinstance(layer, tf_keras.Model) and layer.inputs is not None)


def _parts(layer: Layer) -> list[Layer]:
    """The layers of such models, however deeply they are nested. Any other layer is one part."""
    if isinstance(layer, tf_keras.layers.InputLayer):
        return []
    return [part for inner in layer.layers for part in _parts(inner)] if _is_graph(layer) else [layer]


def _is_frozen(part: Layer) -> bool:
    """An adapted `Normalization` is, since it has weights and trains none."""
    return not part.trainable or (bool(part.weights) and not part.trainable_weights)


def _clone(layer: Layer, shared: set[int]) -> Layer:
    if all(id(part) in shared for part in _parts(layer)):
        return layer
    if _is_graph(layer):
        return tf_keras.models.clone_model(layer, clone_function=functools.partial(_clone, shared=shared))
    return layer.from_config(layer.get_config())


@contextlib.contextmanager
def added_losses() -> Iterator[list[Any]]:
    """After this block, the list has what each body that ran in it adds to the loss: the mean over its calls."""
    by_body: dict[int, list[tf.Tensor]] = {}
    means: list[Any] = []
    token = _losses.set(by_body)
    try:
        yield means
    finally:
        _losses.reset(token)
    means += [tf.add_n(calls) / len(calls) for calls in by_body.values()]


def note_losses(body: Layer) -> None:
    """Right after a call of `body`, since Keras forgets those of `add_loss` at the next."""
    if (by_body := _losses.get(None)) is not None and (losses := body.losses):
        by_body.setdefault(id(body), []).append(tf.add_n([tf.reduce_sum(tf.cast(each, tf.float32)) for each in losses]))
