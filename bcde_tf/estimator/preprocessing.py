"""What an estimator does to x before its members see it."""

import dataclasses

import numpy as np

from bcde_tf import checks
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator.baseline.stack import Baseline
from bcde_tf.estimator.input_density import InputDensity, Prepared
from bcde_tf.estimator.novelty import Trend
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Context, LocationScale, Novelty, Preprocessor


@dataclasses.dataclass(frozen=True)
class TablePreprocessor(Preprocessor):
    """Imputes blanks, measures how unfamiliar a row is, and runs the baseline if any member needs it."""

    density: InputDensity
    baseline: Baseline | None
    trend: Trend | None

    def context(self, schema: Schema, links: Links, values: np.ndarray) -> Context:
        prepared = self.density.prepare(schema, values)
        novelty = self._with_overshoot(prepared)
        if self.baseline is None:
            baseline = LocationScale.standard(len(values), len(links))
        else:
            baseline = self.baseline.predict(prepared.features, prepared.blanks)
            if self.trend:
                baseline = baseline._replace(location=self.trend.held(baseline.location, novelty.overshoot))
        return Context(schema.encode(prepared.values), baseline, links, novelty)

    def check(self, schema: Schema, values: np.ndarray) -> None:
        check_size(values)

    def needs_imputation(self, values: np.ndarray) -> np.ndarray:
        return self.density.needs_imputation(values)

    def impute(self, schema: Schema, values: np.ndarray, count: int, seed: int) -> np.ndarray:
        return self.density.impute(schema, values, count, seed)

    def novelty(self, schema: Schema, values: np.ndarray) -> Novelty:
        return self._with_overshoot(self.density.prepare(schema, values))

    def _with_overshoot(self, prepared: Prepared) -> Novelty:
        if self.trend is None:
            return prepared.novelty
        return prepared.novelty._replace(overshoot=self.trend.overshoot(prepared.features))


def check_size(x: np.ndarray) -> None:
    if x.dtype.kind == "f":
        checks.require(
            "x", x, lambda values: abs(values) < 1e30, "that is too large to compute with: is it a fill value?"
        )
