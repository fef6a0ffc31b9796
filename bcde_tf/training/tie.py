"""The soft tie between the BCDE and the BJDE (Table 1 and Eq. 12)."""

from collections.abc import Mapping

import tensorflow as tf

TieMap = Mapping[str, tuple[tf.Variable, tf.Variable]]


def tie_by_name(conditional: Mapping[str, tf.Variable], joint: Mapping[str, tf.Variable]) -> TieMap:
    """Pair every BCDE variable with the BJDE variable of the same name."""
    for name, variable in conditional.items():
        if name not in joint:
            raise ValueError(f"the BJDE has no partner for the BCDE's {name}")
        if joint[name].shape != variable.shape:
            raise ValueError(f"{name} has shape {variable.shape} in the BCDE but {joint[name].shape} in the BJDE")
    return {name: (variable, joint[name]) for name, variable in conditional.items()}


def tie_penalty(tie_map: TieMap) -> tf.Tensor:
    """Half the squared distance between partners: Eq. 12 without its factor -λ."""
    return tf.add_n([tf.nn.l2_loss(conditional - joint) for conditional, joint in tie_map.values()])
