"""Several models, plain arrays and text in one Keras model, which is what an estimator's file or pickle holds.

Those name this class and this module, so neither can be renamed.
"""

import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bcde_tf import archives
from bcde_tf.likelihoods.base import register
from bcde_tf.models.base import Storable
from bcde_tf.models.bcde import BCDE

FORMAT_VERSION = 4
DTYPES = ("float32", "float64", "int32", "int64", "bool")


@register
class Ensemble(Storable):
    """Keras stores the arrays as weights, so a file holds no pickle.

    Args:
        layout: The shape and type of each array.
        notes: JSON text that says what the models and arrays mean.
        origin: The version of the file that it came from, with whatever else that version has in its config.
    """

    def __init__(
        self, members: Sequence[BCDE], layout: Sequence[Any], notes: str, origin: dict[str, Any] | None = None
    ) -> None:
        super().__init__(name="ensemble")
        self.members, self.notes = list(members), notes
        self.origin = json.dumps(origin or {"format_version": FORMAT_VERSION})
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
        layout = config["layout"] if config["format_version"] > 2 else _layout_of_format_2(members[0], config)
        origin = {name: value for name, value in config.items() if name not in ("members", "layout", "notes")}
        return cls(members, layout, config["notes"], origin)


def _layout_of_format_2(member: BCDE, config: dict[str, Any]) -> list[Any]:
    """It has the centre of x and the slopes of a regression, which have no rows unless a member is of its residuals."""
    rows = member.parts.x.size if any(config["residual"]) else 0
    return [([rows], "float64"), ([rows, member.parts.y.size], "float64")]
