"""A mixture as models, arrays and plain values, and back. Only the classes that are listed here are ever built.

A file names these classes and their fields, so a new name needs an entry in `migration.py`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bcde_tf.estimator.baseline.regressors import Forest, Linear, Process
from bcde_tf.estimator.baseline.residuals import ResidualMixture
from bcde_tf.estimator.baseline.stack import Baseline, FinalEstimator
from bcde_tf.estimator.gaussians import FactorModel, NormalScores
from bcde_tf.estimator.input_density import Clock, InputDensity
from bcde_tf.estimator.novelty import Region, Trend
from bcde_tf.estimator.preprocessing import TablePreprocessor
from bcde_tf.estimator.storage.migration import RegressionPreprocessor
from bcde_tf.estimator.storage.schemas import read_schema
from bcde_tf.models.decoding import Decoder
from bcde_tf.models.member import ModelMember
from bcde_tf.predictive.identities import Identities
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.mixture import Mixture

CLASSES: dict[str, Any] = {
    each.__name__: each
    for each in (
        *(Links, ModelMember, ResidualMixture, Identities),
        *(TablePreprocessor, RegressionPreprocessor, InputDensity, FactorModel, NormalScores, Clock, Region, Trend),
        *(Baseline, FinalEstimator, Forest, Linear, Process),
    )
}


class Packed(NamedTuple):
    """The description is plain values, which name the models and the arrays by their numbers."""

    models: list[Any]
    arrays: list[np.ndarray]
    description: Mapping[str, Any]


def pack(mixture: Mixture) -> Packed:
    models: list[Any] = []
    arrays: list[np.ndarray] = []

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind == "U":
            return {"words": value.tolist()}
        if isinstance(value, np.ndarray):
            arrays.append(np.ascontiguousarray(value))
            return {"array": len(arrays) - 1}
        if isinstance(value, Decoder):
            models.append(value.model)
            return {"model": len(models) - 1}
        if dataclasses.is_dataclass(value):
            return {"class": type(value).__name__, "fields": fields_of(value)}
        return [described(item) for item in value] if isinstance(value, tuple) else value

    def fields_of(value: Any, without: tuple[str, ...] = ()) -> dict[str, Any]:
        names = [field.name for field in dataclasses.fields(value) if field.name not in without]
        return {name: described(getattr(value, name)) for name in names}

    schemas = {"x": mixture.x.to_json(), "y": mixture.y.to_json()}
    return Packed(models, arrays, schemas | {"mixture": fields_of(mixture, without=tuple(schemas))})


def unpack(packed: Packed) -> Mixture:
    def built(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(built, value))
        if not isinstance(value, dict):
            return value
        if "class" in value:
            return CLASSES[value["class"]](**fields_of(value["fields"]))
        if "words" in value:
            return np.array(value["words"], str)
        return packed.arrays[value["array"]] if "array" in value else Decoder(packed.models[value["model"]])

    def fields_of(described: Mapping[str, Any]) -> dict[str, Any]:
        return {name: built(item) for name, item in described.items()}

    x, y = (read_schema(packed.description, side) for side in "xy")
    mixture = Mixture(x, y, **fields_of(packed.description["mixture"]))
    _check_trees(mixture.preprocessor)
    return mixture


def _check_trees(preprocessor: object) -> None:
    if not isinstance(preprocessor, TablePreprocessor) or preprocessor.baseline is None:
        return
    features = len(preprocessor.density.mean) + len(preprocessor.density.marked)
    for _, regressors, _ in preprocessor.baseline.stacks:
        if any(isinstance(each, Forest) and each.feature.max() >= features for each in regressors):
            raise ValueError("a tree names a feature that x does not have")
