"""The soft tie between the BCDE and the BJDE (Table 1 and Eq. 12)."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from bcde_tf import checks

PAPER_STRENGTH = 0.01
TieMap = Mapping[str, tuple[tf.Variable, tf.Variable]]
Strength = float | Mapping[str, float]


class Tie(NamedTuple):
    """The part of a tie map that has one λ."""

    strength: float
    pairs: TieMap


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


def check_strength(given: Any) -> Strength:
    if isinstance(given, Mapping):
        return {str(prefix): checks.real(f"tie_strength[{prefix!r}]", value) for prefix, value in given.items()}
    return math.inf if given == math.inf else checks.real("tie_strength", given)


def ties(tie_map: TieMap, strength: Strength) -> list[Tie]:
    """Split a tie map by λ. In a mapping, a name's longest prefix counts."""
    if not isinstance(strength, Mapping):
        return [Tie(strength, tie_map)]
    for prefix in strength:
        if not any(name.startswith(prefix) for name in tie_map):
            networks = ", ".join(dict.fromkeys(name.partition("/")[0] for name in tie_map))
            raise ValueError(
                f"tie_strength has {prefix!r}, with which no tied name starts; the networks are {networks}"
            )
    by_prefix = {"": PAPER_STRENGTH, **strength}
    split: dict[float, dict[str, tuple[tf.Variable, tf.Variable]]] = {}
    for name, pair in tie_map.items():
        split.setdefault(by_prefix[max(filter(name.startswith, by_prefix), key=len)], {})[name] = pair
    return [Tie(*item) for item in split.items()]
