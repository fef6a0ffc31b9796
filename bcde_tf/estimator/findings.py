"""The figures of the report: what a fit chose, and how it does on left-out pairs beside cheaper models."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bcde_tf.data.problem import Problem
from bcde_tf.estimator import evaluation
from bcde_tf.estimator.plan import Plan
from bcde_tf.estimator.search import Tried
from bcde_tf.estimator.validation import Blend, CrossValidation, Trial

UNLISTED_SETTINGS = "tie_strength", "steps_per_epoch"


class Ablation(NamedTuple):
    """One sort of BCDE with and without the unpaired rows, on the same folds."""

    with_unpaired: Trial
    without_unpaired: Trial


@dataclasses.dataclass(frozen=True)
class Findings:
    """What a fit found.

    Attributes:
        blend: The trials that are mixed.
        shares: That of the baseline if there is one, and then those of `bcdes`.
        cheap_models: A trial of each by itself, with Gaussian residuals.
    """

    problem: Problem
    validation: CrossValidation
    blend: Blend
    baseline: Trial | None
    bcdes: Sequence[Tried]
    shares: np.ndarray
    cheap_models: Mapping[str, Trial]
    plan: Plan | None

    def report(self, neighbour_penalty: float | None) -> dict[str, Any]:
        scores = self.validation.scores(self.blend)
        of_ridge = self.cheap_models["ridge"].scores
        ablation = self._ablation()
        return {
            "rows": self.problem.rows | {"validation pairs": len(scores)},
            "judged": self.problem.folds.judged,
            "targets": self._targets(ablation),
            "validation_loss": self._loss(scores),
            "linear_loss": self._loss(of_ridge),
            "lead_standard_error": float((scores - of_ridge).std() / np.sqrt(len(scores))),
            "with_unpaired_loss": self._loss(ablation.with_unpaired.scores) if ablation else None,
            "without_unpaired_loss": self._loss(ablation.without_unpaired.scores) if ablation else None,
            "neighbour_penalty": neighbour_penalty,
            "members": self._members(),
            "settings": self._settings(),
        }

    def _loss(self, scores: np.ndarray) -> float:
        weights = self.validation.weights[self.validation.left_out]
        return -float(np.average(scores, weights=weights[: len(scores)]))

    def _ablation(self) -> Ablation | None:
        without = next((each for each in self.bcdes if not each.candidate.unpaired), None)
        if without is None:
            return None
        wanted = without.candidate._replace(unpaired=True)
        twin = next(each.trial for each in reversed(self.bcdes) if each.candidate == wanted)
        return Ablation(twin.on_the_folds_of(without.trial), without.trial)

    def _members(self) -> list[dict[str, Any]]:
        shares = iter(self.shares.tolist())

        def figures(trial: Trial) -> dict[str, Any]:
            return {"folds": len(trial.members), "validation_loss": self._loss(trial.scores), "share": next(shares)}

        lines = []
        if self.baseline:
            lines.append({"member": "baseline", "residual": True, "unpaired": False} | figures(self.baseline))
        has_unpaired = len(self.problem.x_unlabeled) + len(self.problem.y_unlabeled) > 0
        for candidate, trial, _ in self.bcdes:
            assert self.plan is not None
            sort = {"member": "BCDE", "residual": candidate.residual, "unpaired": candidate.unpaired and has_unpaired}
            options = {name: round(value, 4) for name, value in self.plan.options(candidate).items()}
            lines.append(sort | figures(trial) | options)
        return lines

    def _settings(self) -> dict[str, Any]:
        shared = self.plan.model | self.plan.training if self.plan else {}
        numbers = {name: value for name, value in shared.items() if isinstance(value, int | float)}
        return {name: value for name, value in numbers.items() if name not in UNLISTED_SETTINGS}

    def _targets(self, ablation: Ablation | None) -> dict[str, dict[str, Any]]:
        schema, weights = self.problem.y_schema, self.validation.weights[self.validation.left_out]
        targets = evaluation.totals(schema, self._measured(self.blend), weights)
        of_cheap_models = {
            model: evaluation.totals(schema, self._measured(Blend([trial])), weights)
            for model, trial in self.cheap_models.items()
        }
        gains = None
        if ablation:
            with_unpaired, without_unpaired = (self._measured(Blend([trial])).loss for trial in ablation)
            gains = dict(zip(schema.names, (without_unpaired - with_unpaired).T, strict=True))
        for name, figures in targets.items():
            best = min(of_cheap_models, key=lambda model: of_cheap_models[model][name]["error"])
            figures["cheap_model"] = best
            figures["cheap_error"] = of_cheap_models[best][name]["error"]
            figures["cheap_coverage"] = of_cheap_models[best][name]["coverage"]
            figures["unpaired_rows"] = None if gains is None else _verdict(gains[name])
        return targets

    def _measured(self, blend: Blend) -> evaluation.Measured:
        schema, values = self.problem.y_schema, self.validation.values
        parts = [evaluation.measure(schema, each, values[rows]) for rows, each in self.validation.marginals(blend)]
        return evaluation.Measured(*np.concatenate(parts, 1))


def _verdict(gains: np.ndarray) -> str:
    """A mean gain counts if it is over two standard errors."""
    gains = gains[~np.isnan(gains)]
    if len(gains) < 2 or abs(gains.mean()) <= 2 * gains.std() / np.sqrt(len(gains)):
        return "no clear effect"
    return "helped" if gains.mean() > 0 else "hurt"
