"""The update: the authors' two gradient clips, and then Adam or the user's optimizer."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras

MAX_NORM = 4.0
MAX_ENTRY = 0.9
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
SMALL = 8192


def clip(gradients: Mapping[str, tf.Tensor]) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """Scale all gradients to a global norm of at most 4, then clip each entry to 0.9. Also returns the norm."""
    norm = tf.linalg.global_norm(list(gradients.values()))
    factor = MAX_NORM / tf.maximum(norm, MAX_NORM)
    low, high = tf.constant(-MAX_ENTRY), tf.constant(MAX_ENTRY)
    return {name: tf.clip_by_value(factor * g, low, high) for name, g in gradients.items()}, norm


class Adam:
    """The paper's optimizer. Keras's takes longer to trace, and keeps its moments by position.

    Small variables are updated as one vector, since their operations cost more to compile and start than to run.

    Attributes:
        state: What a checkpoint must keep, by name.
        own_variables: What a compiled step reads, beyond the models' weights.
        structure: Equal for optimizers that differ only in the values of those. None if unknown.
    """

    def __init__(self, variables: Mapping[str, tf.Variable], weight_decay: float) -> None:
        self.variables, self._decays = variables, weight_decay > 0
        self._small = {name: v.shape.num_elements() for name, v in variables.items() if v.shape.num_elements() <= SMALL}
        shapes = {name: v.shape for name, v in variables.items() if name not in self._small}
        shapes["small"] = [sum(self._small.values())]
        moments = {f"{kind}/{name}": tf.Variable(tf.zeros(shape)) for kind in "mv" for name, shape in shapes.items()}
        self.state: dict[str, Any] = {name: v for name, v in moments.items() if name[2:] != "small"}
        for kind in "mv":
            for name, end in zip(self._small, itertools.accumulate(self._small.values()), strict=True):
                part = slice(end - self._small[name], end)
                self.state[f"{kind}/{name}"] = _View(moments[f"{kind}/small"], part, variables[name].shape)
        self.own_variables = moments | {"weight_decay": tf.Variable(float(weight_decay))}
        self.structure = "Adam", self._decays

    def apply(self, gradients: Mapping[str, tf.Tensor], step: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """Take step number `step`, counted from 0. Returns the gradients' norm before clipping."""
        small = [tf.reshape(gradients[n], [-1]) if n in gradients else tf.zeros([k]) for n, k in self._small.items()]
        large = {name: gradient for name, gradient in gradients.items() if name not in self._small}
        gradients, norm = clip(large | {"small": tf.concat(small or [tf.zeros([0])], 0)})
        t = tf.cast(step + 1, tf.float32)
        size = rate * tf.sqrt(1 - BETA_2**t) / (1 - BETA_1**t)
        changes = {}
        for name, gradient in gradients.items():
            m, v = self.own_variables[f"m/{name}"], self.own_variables[f"v/{name}"]
            m.assign_add((gradient - m) * (1 - np.float32(BETA_1)), read_value=False)
            v.assign_add((tf.square(gradient) - v) * (1 - np.float32(BETA_2)), read_value=False)
            changes[name] = m * size / (tf.sqrt(v) + EPSILON)
        parts = tf.split(changes.pop("small"), list(self._small.values()) or 1)
        changes |= {
            name: tf.reshape(p, self.variables[name].shape) for name, p in zip(self._small, parts, strict=False)
        }
        kept = 1 - rate * self.own_variables["weight_decay"]
        for name, change in changes.items():
            variable = self.variables[name]
            start = variable * kept if self._decays and name.endswith("kernel") else variable
            variable.assign(start - change, read_value=False)
        return norm


class _View(NamedTuple):
    """A part of a flat variable, which is read and set as if it were a variable of `shape`."""

    whole: tf.Variable
    part: slice
    shape: tf.TensorShape

    def numpy(self) -> np.ndarray:
        return np.asarray(self.whole)[self.part].reshape(self.shape).copy()

    def assign(self, values: np.ndarray) -> None:
        self.whole[self.part].assign(values.ravel())


class KerasOptimizer:
    """A copy of the user's optimizer, with `Adam`'s interface. It follows its own rate."""

    structure = None

    def __init__(self, variables: Mapping[str, tf.Variable], template: tf_keras.optimizers.Optimizer) -> None:
        self.variables = variables
        # A deep copy keeps what no config has, such as the variables that are excluded from weight decay.
        strategy = tf.distribute.get_strategy()
        self.optimizer = copy.deepcopy(template, {id(strategy): strategy})
        self.optimizer.jit_compile = False
        self.optimizer.build(list(variables.values()))
        self.state = {f"optimizer/{i}": variable for i, variable in enumerate(self.optimizer.variables)}
        # Nadam has one that it does not list.
        self.state |= {f"optimizer/{n}": v for n, v in vars(self.optimizer).items() if isinstance(v, tf.Variable)}
        self.own_variables = self.state

    def apply(self, gradients: Mapping[str, tf.Tensor], step: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        gradients, norm = clip(gradients)
        self.optimizer.apply_gradients([(gradient, self.variables[name]) for name, gradient in gradients.items()])
        return norm
