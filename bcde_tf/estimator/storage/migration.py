"""From the estimator files of earlier releases to what today's format describes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bcde_tf import checks
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator.baseline.regressors import Linear
from bcde_tf.estimator.gaussians import NormalScores
from bcde_tf.estimator.preprocessing import check_size
from bcde_tf.estimator.storage.schemas import read_schema
from bcde_tf.models.decoding import Decoder
from bcde_tf.models.member import ModelMember
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Context, LocationScale, Preprocessor
from bcde_tf.predictive.mixture import Mixture

KINDS_OF_FORMAT_3 = ("real", "fine", "count", "whole", "byte", "bit")
NAMES_OF_FORMAT_3: dict[str, tuple[str, dict[str, str]]] = {
    "Links": ("Links", {"knee": "softness"}),
    "Network": ("ModelMember", {"model": "decoder", "guided": "residual", "axes": "noise_axes"}),
    "Shape": ("ResidualMixture", {"log_prior": "log_weight", "columns": "whitened"}),
    "Inputs": ("InputDensity", {"owner": "column_of", "numbers": "is_number", "learnt": "marked"}),
    "Guide": ("Baseline", {"groups": "stacks"}),
    "Blend": ("FinalEstimator", {"centre": "feature_mean", "spread": "feature_spread"}),
    "Linear": ("Linear", {"slope": "slopes", "constant": "intercept"}),
    "Process": ("Process", {"head": "on_kernels"}),
    "Forest": ("Forest", {}),
}
"""Each class's name today, and those of its fields that changed."""


@dataclasses.dataclass(frozen=True)
class RegressionPreprocessor(Preprocessor):
    """That of format 2. Its networks take blanks as they come, and its only baseline is a regression on their rows.

    Attributes:
        regression: Its intercept holds the centre of x, for which a blank stands.
    """

    regression: Linear | None

    def context(self, schema: Schema, links: Links, values: np.ndarray) -> Context:
        context = super().context(schema, links, values)
        if self.regression is None:
            return context
        location = np.nan_to_num(context.x - self.regression.intercept) @ self.regression.slopes
        scale = np.ones(location.shape) / np.where(links.varies, links.spread, 1)
        return context._replace(baseline=LocationScale(links.standardise(location), scale))

    def check(self, schema: Schema, values: np.ndarray) -> None:
        check_size(values)
        if schema.block and values.dtype.kind == "f":
            checks.require("x", values, np.isfinite, "this model takes no blanks: fit it again", blanks=False)


def mixture_of_format_2(
    models: Sequence[Any], arrays: Sequence[np.ndarray], notes: Mapping[str, Any], config: Mapping[str, Any]
) -> Mixture:
    """It has no bounds and no calibration. Its shares are in the file's config, and not in its notes."""
    x, y = (read_schema(notes, side) for side in "xy")
    spaces = [model.parts.y for model in models]
    if y.block:
        y = dataclasses.replace(y, block=spaces[0].supports)
    # A residual member's own units are those of its residuals, so the widest are y's.
    centre, _ = spaces[0].units
    spread = np.max([space.units[1] for space in spaces], 0)
    links = dataclasses.replace(Links.of(y.supports), centre=centre, spread=spread)
    pairs = zip(models, config["residual"], strict=True)
    members = tuple(ModelMember(Decoder(model), bool(residual)) for model, residual in pairs)
    x_centre, slopes = arrays
    preprocessor = RegressionPreprocessor(Linear(slopes, x_centre) if len(slopes) else None)
    return Mixture(x, y, links, preprocessor, members, np.array(config["shares"]), np.ones(len(links)))


def description_of_format_3(notes: Mapping[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    """It may add to the `arrays`."""

    def added(array: np.ndarray) -> dict[str, int]:
        arrays.append(array)
        return {"array": len(arrays) - 1}

    old = {name: _renamed(value) for name, value in notes["mixture"].items()}
    links = old["links"]["fields"]
    links["kind"] = {"words": [KINDS_OF_FORMAT_3[number] for number in arrays[links["kind"]["array"]]]}
    if old["inputs"] is None:
        # It was of format 2, and has been saved again.
        preprocessor = _described("RegressionPreprocessor", regression=old["guide"])
    else:
        density = old["inputs"]["fields"]
        density["factors"] = _described("FactorModel", loadings=density.pop("loadings"), noise=density.pop("noise"))
        # It took x for one Gaussian, which also told what is familiar.
        density["scores"] = _described("NormalScores", **{k: added(v) for k, v in vars(NormalScores.none()).items()})
        features = len(arrays[density["mean"]["array"]])
        density["region"] = _described(
            "Region",
            centre=added(np.zeros(features)),
            unit=added(np.ones(features)),
            spread_out=density["is_number"],
            factors=density["factors"],
            usual_distance=density.pop("usual_distance"),
            ends=added(np.repeat([[-1e30], [1e30]], features, 1)),
        )
        if density["clock"] is not None:
            column, last, usual_horizon = density["clock"]
            density["clock"] = _described("Clock", column=column, last=last, usual_horizon=usual_horizon)
        preprocessor = _described("TablePreprocessor", density=old["inputs"], baseline=old["guide"], trend=None)
    mixture = {name: old[name] for name in ("links", "members", "shares")}
    return {**notes, "mixture": mixture | {"preprocessor": preprocessor, "stretch": old["widths"]}}


def complete_report(report: Mapping[str, Any]) -> dict[str, Any]:
    """That of format 2 has no figures for each target, and no test of neighbouring rows."""
    return {"targets": {}, "neighbour_penalty": None, **report}


def _renamed(value: Any) -> Any:
    if isinstance(value, list):
        return [_renamed(item) for item in value]
    if not (isinstance(value, dict) and "class" in value):
        return value
    name, new_names = NAMES_OF_FORMAT_3[value["class"]]
    return _described(name, **{new_names.get(field, field): _renamed(item) for field, item in value["fields"].items()})


def _described(name: str, **fields: Any) -> dict[str, Any]:
    return {"class": name, "fields": fields}
