"""Adam with the authors' two gradient clips."""

from collections.abc import Mapping

import tensorflow as tf

MAX_NORM = 4.0
MAX_ENTRY = 0.9
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


def clip(gradients: Mapping[str, tf.Tensor]) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """Scale all gradients to a global norm of at most 4, then clip each entry to 0.9. Also returns the norm."""
    norm = tf.linalg.global_norm(list(gradients.values()))
    factor = MAX_NORM / tf.maximum(norm, MAX_NORM)
    low, high = tf.constant(-MAX_ENTRY), tf.constant(MAX_ENTRY)
    return {name: tf.clip_by_value(factor * g, low, high) for name, g in gradients.items()}, norm


class Adam:
    """TensorFlow's own update. A Keras optimizer would apply only one of the clips, and keep moments by position."""

    def __init__(self, variables: Mapping[str, tf.Variable], weight_decay: float) -> None:
        self.variables, self.weight_decay = variables, weight_decay
        self.moments = {
            f"{kind}/{name}": tf.Variable(tf.zeros_like(v)) for kind in "mv" for name, v in variables.items()
        }

    def apply(self, gradients: Mapping[str, tf.Tensor], step: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """Take step number `step`, counted from 0. Returns the gradients' norm before clipping."""
        gradients, norm = clip(gradients)
        t = tf.cast(step + 1, tf.float32)
        shared = {"lr": rate, "beta1": BETA_1, "beta2": BETA_2, "epsilon": EPSILON}
        shared |= {"beta1_power": BETA_1**t, "beta2_power": BETA_2**t}
        # Made once and not for each variable, since the time to trace a step goes with its number of operations.
        shared = {name: tf.convert_to_tensor(value) for name, value in shared.items()}
        kept = 1 - rate * self.weight_decay
        for name, gradient in gradients.items():
            variable, m, v = self.variables[name], self.moments[f"m/{name}"], self.moments[f"v/{name}"]
            if self.weight_decay and name.endswith("kernel"):
                variable.assign(variable * kept)
            tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=m.handle, v=v.handle, grad=gradient, **shared)
        return norm
