"""What an estimator's file holds: BCDEs, plain arrays, and text that says what they mean."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bcde_tf import archives
from bcde_tf.models.base import Storable
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.likelihoods import register

FORMAT_VERSION = 3
DTYPES = ("float32", "float64", "int32", "int64", "bool")


@register
class Ensemble(Storable):
    """Keras stores the arrays as weights, so a file holds no pickle.

    Args:
        layout: The shape and type of each array.
        notes: JSON text, for the estimator.
        older: What a file of format 2 has in place of a description in its notes.
    """

    def __init__(self, members: Sequence[BCDE], layout: Sequence[Any], notes: str, older: Any = None) -> None:
        super().__init__(name="ensemble")
        self.members, self.notes, self.older = list(members), notes, older
        for i, (shape, dtype) in enumerate(layout):
            if dtype not in DTYPES or np.prod(shape, dtype=float) > archives.MAX_UNPACKED_BYTES / 8:
                raise ValueError(f"it has an array of {dtype} with the shape {shape}")
            self.add_weight(f"array_{i}", shape, dtype, "zeros", trainable=False)
        self.built = True

    @classmethod
    def of(cls, members: Sequence[BCDE], arrays: Sequence[np.ndarray], notes: str) -> Self:
        ensemble = cls(members, [(array.shape, array.dtype.name) for array in arrays], notes)
        for variable, array in zip(ensemble.own_variables(), arrays, strict=True):
            variable.assign(array)
        return ensemble

    def arrays(self) -> list[np.ndarray]:
        return [np.asarray(variable) for variable in self.own_variables()]

    def own_variables(self) -> list[Any]:
        return [weight for weight in self.non_trainable_weights if "array_" in weight.name]

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "members": [member.get_config() for member in self.members],
            "layout": [[list(variable.shape), variable.dtype.name] for variable in self.own_variables()],
            "notes": self.notes,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        archives.check_version("the model", config.get("format_version"), FORMAT_VERSION)
        members = [BCDE.from_config(member) for member in config["members"]]
        if config["format_version"] > 2:
            return cls(members, config["layout"], config["notes"])
        x, y = (space.size for space in members[0].parts.spaces.values())
        rows = x * any(config["residual"])
        older = {"shares": config["shares"], "residual": config["residual"]}
        return cls(members, [([rows], "float64"), ([rows, y], "float64")], config["notes"], older)
