"""The update: the authors' two gradient clips, and then Adam or the user's optimizer."""

import copy
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras

MAX_NORM = 4.0
MAX_ENTRY = 0.9
MAX_FLAT_WEIGHTS = 200_000
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


def clip(gradients: Mapping[str, tf.Tensor]) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """Scale all gradients to a global norm of at most 4, then clip each entry to 0.9. Also returns the norm."""
    norm = tf.linalg.global_norm(list(gradients.values()))
    factor = MAX_NORM / tf.maximum(norm, MAX_NORM)
    low, high = tf.constant(-MAX_ENTRY), tf.constant(MAX_ENTRY)
    return {name: tf.clip_by_value(factor * g, low, high) for name, g in gradients.items()}, norm


class Adam:
    """The paper's optimizer. Keras's takes longer to trace, and keeps its moments by position.

    Attributes:
        state: What a checkpoint must keep, by name.
        own_variables: What a compiled step reads, beyond the models' weights.
        structure: Equal for optimizers that differ only in the values of those. None if unknown.
    """

    def __init__(self, variables: Mapping[str, tf.Variable], weight_decay: float) -> None:
        self.variables, self._decays = variables, weight_decay > 0
        self.state = {f"{k}/{name}": tf.Variable(tf.zeros(v.shape)) for k in "mv" for name, v in variables.items()}
        self.own_variables = self.state | {"weight_decay": tf.Variable(float(weight_decay))}
        self.structure = "Adam", self._decays

    def apply(self, gradients: Mapping[str, tf.Tensor], step: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """Take step number `step`, counted from 0. Returns the gradients' norm before clipping."""
        gradients, norm = clip(gradients)
        t = tf.cast(step + 1, tf.float32)
        numbers = {"beta1": BETA_1, "beta2": BETA_2, "epsilon": EPSILON, "lr": rate}
        numbers |= {"beta1_power": BETA_1**t, "beta2_power": BETA_2**t}
        # Made once and not for each variable, since the time to trace a step goes with its number of operations.
        numbers = {name: tf.convert_to_tensor(value, tf.float32) for name, value in numbers.items()}
        kept = 1 - rate * self.own_variables["weight_decay"]
        for name, gradient in gradients.items():
            variable, m, v = self.variables[name], self.state[f"m/{name}"], self.state[f"v/{name}"]
            if self._decays and name.endswith("kernel"):
                variable.assign(variable * kept, read_value=False)
            tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=m.handle, v=v.handle, grad=gradient, **numbers)
        return norm


class FlatAdam:
    """The same update for a small model, on all gradients end to end.

    A small step's time, and that of compiling it, go with its number of kernels. This needs one for each variable, and
    `Adam` five. For a large model the copying would cost more than that saves.
    """

    def __init__(self, variables: Mapping[str, tf.Variable], weight_decay: float) -> None:
        self.variables, self._decays = variables, weight_decay > 0
        ends = list(itertools.accumulate((v.shape.num_elements() for v in variables.values()), initial=0))
        self._parts = dict(zip(variables, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
        self.own_variables = {k: tf.Variable(tf.zeros(ends[-1])) for k in "mv"}
        self.state = {
            f"{k}/{name}": _Part(self.own_variables[k], part, variables[name].shape)
            for k in "mv"
            for name, part in self._parts.items()
        }
        self.own_variables["weight_decay"] = tf.Variable(float(weight_decay))
        self.structure = "FlatAdam", self._decays

    def apply(self, gradients: Mapping[str, tf.Tensor], step: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        each = [gradients[name] if name in gradients else tf.zeros(v.shape) for name, v in self.variables.items()]
        clipped, norm = clip({"all": tf.concat([tf.reshape(gradient, [-1]) for gradient in each], 0)})
        gradient, t = clipped["all"], tf.cast(step + 1, tf.float32)
        m, v = self.own_variables["m"], self.own_variables["v"]
        first = m.assign_add((gradient - m) * (1 - BETA_1))
        second = v.assign_add((tf.square(gradient) - v) * (1 - BETA_2))
        moves = rate * tf.sqrt(1 - BETA_2**t) / (1 - BETA_1**t) * first / (tf.sqrt(second) + EPSILON)
        kept = 1 - rate * self.own_variables["weight_decay"]
        sizes = [part.stop - part.start for part in self._parts.values()]
        for (name, variable), move in zip(self.variables.items(), tf.split(moves, sizes), strict=True):
            if name in gradients:
                before = variable * kept if self._decays and name.endswith("kernel") else variable
                variable.assign(before - tf.reshape(move, variable.shape), read_value=False)
        return norm


class _Part(NamedTuple):
    """One variable's moments, with what a checkpoint asks of a variable."""

    whole: tf.Variable
    part: slice
    shape: tf.TensorShape

    def numpy(self) -> np.ndarray:
        return np.asarray(self.whole.value())[self.part].reshape(self.shape).copy()

    def assign(self, values: np.ndarray) -> None:
        self.whole[self.part].assign(values.ravel())


def adam(variables: Mapping[str, tf.Variable], weight_decay: float) -> Adam | FlatAdam:
    small = sum(variable.shape.num_elements() for variable in variables.values()) <= MAX_FLAT_WEIGHTS
    return (FlatAdam if small else Adam)(variables, weight_decay)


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
