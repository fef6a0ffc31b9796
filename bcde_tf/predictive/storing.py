"""A mixture as BCDEs, arrays and plain values, and back. Only the classes that are listed here are ever built."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bcde_tf.data.tables.schema import Schema
from bcde_tf.models.bcde import BCDE
from bcde_tf.predictive.guides import Blend, Forest, Guide, Linear, Process
from bcde_tf.predictive.inputs import Inputs
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Network, Shape, supports_of
from bcde_tf.predictive.mixture import Mixture

CLASSES: dict[str, Any] = {
    c.__name__: c for c in (Blend, Forest, Guide, Inputs, Linear, Links, Network, Process, Shape)
}


def pack(mixture: Mixture) -> tuple[list[BCDE], list[np.ndarray], dict[str, Any]]:
    models: list[BCDE] = []
    arrays: list[np.ndarray] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(np.ascontiguousarray(value))
            return {"array": len(arrays) - 1}
        if isinstance(value, BCDE):
            models.append(value)
            return {"model": len(models) - 1}
        if dataclasses.is_dataclass(value):
            return {"class": type(value).__name__, "fields": fields(value)}
        return [plain(item) for item in value] if isinstance(value, tuple) else value

    def fields(value: Any) -> dict[str, Any]:
        named = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {name: plain(item) for name, item in named.items() if not isinstance(item, Schema)}

    return models, arrays, {"x": mixture.x.to_json(), "y": mixture.y.to_json(), "mixture": fields(mixture)}


def unpack(models: Sequence[BCDE], arrays: Sequence[np.ndarray], notes: Mapping[str, Any]) -> Mixture:
    def built(value: Any) -> Any:
        if isinstance(value, dict):
            if "class" in value:
                return CLASSES[value["class"]](**{name: built(item) for name, item in value["fields"].items()})
            return arrays[value["array"]] if "array" in value else models[value["model"]]
        return tuple(map(built, value)) if isinstance(value, list) else value

    x, y = (Schema.from_json(notes[side], side) for side in "xy")
    mixture = Mixture(x, y, **{name: built(value) for name, value in notes["mixture"].items()})
    if mixture.inputs and isinstance(mixture.guide, Guide):
        features = len(mixture.inputs.mean) + len(mixture.inputs.learnt)
        for _, models_of_group, _ in mixture.guide.groups:
            if any(isinstance(model, Forest) and model.feature.max() >= features for model in models_of_group):
                raise ValueError("a tree names a feature that x does not have")
    return mixture


def migrate(models: Sequence[BCDE], arrays: Sequence[np.ndarray], notes: Mapping[str, Any], older: Any) -> Mixture:
    """Format 2 has no bounds and no calibration, and its only guide is a regression."""
    x, y = (Schema.from_json(notes[side], side) for side in "xy")
    space, (centre, slope) = models[0].parts.y, arrays
    y = dataclasses.replace(y, block=supports_of(space.likelihood, space.size)) if y.block else y
    # A guided member's own units are those of its residuals.
    spaces = [model.parts.y for model in models]
    shift, scale = space.shift.numpy(), np.max([each.scale.numpy() for each in spaces], 0)
    units = {"centre": np.where(space.continuous, shift, 0), "spread": np.where(space.continuous, scale, 1)}
    links = dataclasses.replace(Links.of(y.supports), **units)
    members = tuple(Network(model, bool(guided)) for model, guided in zip(models, older["residual"], strict=True))
    guide = Linear(slope, centre) if len(slope) else None
    return Mixture(x, y, links, None, guide, members, np.array(older["shares"]), np.ones(space.size))
