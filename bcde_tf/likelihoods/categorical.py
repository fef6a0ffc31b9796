"""One choice among classes, written as a label or as a one-hot row. The paper has none."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from bcde_tf import checks
from bcde_tf.data.arrays.moments import moments, take_columns
from bcde_tf.data.names import find
from bcde_tf.data.supports import LARGEST_EXACT
from bcde_tf.likelihoods.base import Component, Likelihood, register
from bcde_tf.likelihoods.bernoulli import MAX_LOGIT

MAX_CLASSES = 4096
SHARP = 0.01
"""A logistic of this scale has all its mass on one whole number."""


@register
@dataclasses.dataclass(frozen=True)
class ClassLabel(Likelihood):
    """Each value is one of `classes`, which are whole numbers in no order. Networks see it as a one-hot row."""

    classes: tuple[int, ...]
    support = "whole"
    outputs = ("logits",)

    def __post_init__(self) -> None:
        classes = {checks.integer("a class", each, -LARGEST_EXACT, LARGEST_EXACT) for each in self.classes}
        checks.integer("the number of classes", len(classes), 1, MAX_CLASSES)
        object.__setattr__(self, "classes", tuple(sorted(classes)))

    @property
    def output_width(self) -> int:
        return len(self.classes)

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        logits = tf.reshape(outputs[0], [*outputs[0].shape[:-1], -1, len(self.classes)])
        return Labels(np.array(self.classes, np.float32), logits)

    def as_mixture(self, distribution: tfd.Distribution) -> list[Component]:
        log_weights = tf.unstack(distribution.log_probs, axis=-1)
        return [Component(float(label), SHARP, each) for label, each in zip(self.classes, log_weights, strict=True)]

    def for_encoders(self, values: tf.Tensor) -> tf.Tensor:
        one_hot = tf.cast(values[..., None] == np.array(self.classes, np.float32), tf.float32)
        return tf.reshape(one_hot, [-1, values.shape[-1] * len(self.classes)])

    def check(self, name: str, array: np.ndarray) -> None:
        rule = f"the model knows only the classes {np.array2string(np.array(self.classes), threshold=20)}"
        checks.require(name, array, lambda values: np.isin(values, self.classes), rule)


class Labels(tfd.Distribution):
    """A categorical over the labels themselves. `logits` have the classes last."""

    def __init__(self, classes: np.ndarray, logits: tf.Tensor) -> None:
        self._classes, self.log_probs = tf.constant(classes), tf.nn.log_softmax(logits)
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name="Labels")

    def probs_parameter(self) -> tf.Tensor:
        return tf.exp(self.log_probs)

    def _batch_shape(self) -> tf.TensorShape:
        return self.log_probs.shape[:-1]

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(tf.where(value[..., None] == self._classes, self.log_probs, -np.inf), -1)

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        return tf.gather(self._classes, tf.argmax(tfd.Gumbel(self.log_probs, 1.0).sample(n, seed=seed), -1))

    def _mean(self) -> tf.Tensor:
        return tf.reduce_sum(self.probs_parameter() * self._classes, -1)

    def _mode(self) -> tf.Tensor:
        return tf.gather(self._classes, tf.argmax(self.log_probs, -1))


@register
@dataclasses.dataclass(frozen=True)
class OneHot(Likelihood):
    """Exactly one of its columns is 1, and the others are 0. In a list, blocks with different numbers stay apart."""

    block: int = 0
    support = "bit"
    outputs = ("logits",)

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        return OneHotRows(logits=outputs[0], dtype=tf.float32)

    def as_mixture(self, distribution: tfd.Distribution) -> list[Component]:
        """Each value by itself is a bit."""
        log_chance = tf.minimum(tf.nn.log_softmax(distribution.logits), -np.exp(-MAX_LOGIT).astype(np.float32))
        return [Component(log_chance - tf.math.log(-tf.math.expm1(log_chance)) + 0.5, 1.0)]

    def check(self, name: str, array: np.ndarray) -> None:
        super().check(name, array)
        for start, block in checks.blocks(array):
            ones = block.sum(1)
            if (wrong := (ones != 1) & ~np.isnan(ones)).any():
                found = f"{name} has {ones[wrong][0]:g} ones in row {start + wrong.argmax()}"
                raise ValueError(f"{found}: the model takes it for one-hot; for any bits, use the bernoulli likelihood")

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        return [np.log(np.maximum(moments(arrays)[0], 1e-3))]


class OneHotRows(tfd.OneHotCategorical):
    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        log_prob = tf.reduce_sum(value * tf.nn.log_softmax(self.logits), -1)
        return tf.where(tf.reduce_sum(value, -1) == 1, log_prob, -np.inf)


def is_one_hot(arrays: Sequence[np.ndarray]) -> bool:
    """Whether rows of several values each have one 1 among zeros, or are blank."""
    blocks = (block[~np.isnan(block).all(1)] for array in arrays for _, block in checks.blocks(array))
    return arrays[0][0].size > 1 and all(np.isin(each, (0, 1)).all() and (each.sum(1) == 1).all() for each in blocks)


def labels_of(name: str, values: np.ndarray) -> ClassLabel:
    classes = np.unique(values[~np.isnan(values)])
    if (classes % 1).any():
        raise ValueError(
            f"{name} is categorical, but the data has {classes[classes % 1 > 0][0]:g}: labels are whole numbers"
        )
    return ClassLabel(tuple(map(int, classes)))


def for_columns(name: str, arrays: Sequence[np.ndarray], columns: Sequence[int]) -> dict[int, Likelihood]:
    """Of those columns, neighbours that are one-hot together become a block, and each other one a label."""
    values = take_columns(arrays, np.array(columns))
    found: dict[int, Likelihood] = {}
    start = 0
    while start < len(columns):
        end = start + 1
        # A block goes on while no row has a second 1.
        while (
            end < len(columns)
            and columns[end] == columns[end - 1] + 1
            and not (values[:, start : end + 1].sum(1) > 1).any()
        ):
            end += 1
        if is_one_hot([values[:, start:end]]):
            found |= dict.fromkeys(columns[start:end], OneHot(columns[start]))
        else:
            found[columns[start]], end = labels_of(name, values[:, start]), start + 1
        start = end
    return found


def choose_categorical(space: Any, name: str | None) -> tuple[int, Any]:
    """The first column of the categorical target of that name, and its group.

    A one-hot block has its first column's name.
    """
    by_name = {
        space.names[column]: (int(column), group)
        for group in space.groups
        if isinstance(group.likelihood, ClassLabel | OneHot)
        for column in (group.columns if isinstance(group.likelihood, ClassLabel) else group.columns[:1])
    }
    if not by_name or (name is None and len(by_name) > 1):
        raise ValueError(f"probabilities needs the name of a target that is categorical, among {list(by_name)}")
    (name,) = by_name if name is None else find([str(name)], list(by_name), "y's categorical targets")
    return by_name[name]
