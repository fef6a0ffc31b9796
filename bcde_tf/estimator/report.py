"""What a fit chose, how well it does on pairs that it left out, and whether cheaper models would do."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bcde_tf.data.problem import Problem
from bcde_tf.estimator import evaluation

if TYPE_CHECKING:
    from bcde_tf.estimator.judging import Judge, Trial
    from bcde_tf.estimator.plan import Plan

HARDER = 1.25
"""Neighbouring rows depend on each other if blocks of them have this many times the error of shuffled ones."""
ROWS_TO_TELL = 60
MAX_SHOWN = 20


class Report(dict[str, Any]):
    """Plain values by name, which print as a few lines and two tables. Losses are in nats, on left-out pairs."""

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.figures(), self.dependence()]))

    def figures(self) -> str:
        lines = [*self._of_targets(), f"Left-out loss: {self['validation_loss']:.3f}"]
        lines.append(
            f"Of a linear-Gaussian model: {self['linear_loss']:.3f} "
            f"(standard error of the difference {self['lead_standard_error']:.3f})"
        )
        if self["without_unpaired_loss"] is not None:
            lines.append(
                f"Of one BCDE with the unpaired rows: {self['with_unpaired_loss']:.3f}, "
                f"and without them: {self['without_unpaired_loss']:.3f}"
            )
        members = pd.DataFrame(self["members"]).round(3).to_string(index=False, na_rep="")
        return "\n".join([*lines, members])

    __repr__ = __str__

    def _of_targets(self) -> list[str]:
        """A report of format 2 has none."""
        if "targets" not in self:
            return []
        rows = {
            name: [
                f"{of['error']:.4g}",
                f"{of['coverage']:.0%}",
                of["cheap_model"],
                f"{of['cheap_error']:.4g}",
                f"{of['cheap_coverage']:.0%}",
                of["unpaired_rows"] or "not tried",
            ]
            for name, of in list(self["targets"].items())[:MAX_SHOWN]
        }
        header = ["error", "90% covers", "best cheap model", "its error", "its 90% covers", "unpaired rows"]
        more = [f"and {len(self['targets']) - len(rows):,} more targets"] * (len(self["targets"]) > len(rows))
        judged = f"Judged on {self['judged']}: {self['rows']['validation pairs']:,} pairs, each left out of training."
        return [judged, pd.DataFrame.from_dict(rows, "index", columns=header).to_string(), *more]

    def dependence(self) -> str | None:
        """What to tell the user if the rows seem not to be independent."""
        if (ratio := self.get("neighbour_penalty") or 0) < HARDER or self["rows"]["pairs"] < ROWS_TO_TELL:
            return None
        return (
            f"Blocks of neighbouring rows have {ratio:.1f} times the error of shuffled ones. So these figures and the "
            "intervals are too good for new subjects or later times. Name the subjects with --group (groups= in "
            "Python), or the time with --time (times=). If the table is only sorted by a column, all is well."
        )


@dataclasses.dataclass(frozen=True)
class Findings:
    """What a fit found.

    Attributes:
        cheap: A trial of each cheap model by itself, with Gaussian residuals.
        neighbour_penalty: See `Guiding.neighbour_penalty`.
    """

    judge: "Judge"
    trials: Sequence["Trial"]
    shares: np.ndarray
    widths: np.ndarray
    cheap: Sequence["Trial"]
    plan: "Plan | None"
    neighbour_penalty: float | None

    def report(self, problem: Problem) -> dict[str, Any]:
        kept = [trial for trial, share in zip(self.trials, self.shares, strict=True) if share]
        mixed = kept, self.shares[self.shares > 0], self.widths
        scores = self.judge.scores(self.judge.blocks(*mixed))
        ridge = next(trial.scores for trial in self.cheap if trial.candidate == "ridge")
        twins = self._twins()
        shared = self.plan.model | self.plan.training if self.plan else {}
        unlisted = "tie_strength", "steps_per_epoch"
        return {
            "rows": problem.rows | {"validation pairs": len(scores)},
            "judged": problem.folds.judged,
            "targets": self._targets(mixed, twins),
            "validation_loss": self._loss(scores),
            "linear_loss": self._loss(ridge),
            "lead_standard_error": float((scores - ridge).std() / np.sqrt(len(scores))),
            "with_unpaired_loss": self._loss(twins[0].scores) if twins else None,
            "without_unpaired_loss": self._loss(twins[1].scores) if twins else None,
            "neighbour_penalty": self.neighbour_penalty,
            "members": [self._member(*each, problem) for each in zip(self.trials, self.shares, strict=True)],
            "settings": {
                n: value for n, value in shared.items() if isinstance(value, int | float) and n not in unlisted
            },
        }

    def _loss(self, scores: np.ndarray) -> float:
        weights = self.judge.weights[self.judge.rows(len(self.judge.folds))]
        return -float(np.average(scores, weights=weights[: len(scores)]))

    def _twins(self) -> tuple["Trial", "Trial"] | None:
        """One sort of BCDE with and without the unpaired rows, on the same folds."""
        networks = [trial for trial in self.trials if not isinstance(trial.candidate, str)]
        for alone in (trial for trial in networks if not trial.candidate.unpaired):
            twin = next(trial for trial in networks[::-1] if trial.candidate == alone.candidate._replace(unpaired=True))
            members, scores = twin.members[: len(alone.members)], twin.scores[: len(alone.scores)]
            return twin._replace(members=members, scores=scores), alone
        return None

    def _member(self, trial: "Trial", share: float, problem: Problem) -> dict[str, Any]:
        found = {"folds": len(trial.members), "validation_loss": self._loss(trial.scores), "share": float(share)}
        if isinstance(trial.candidate, str) or self.plan is None:
            return {"member": "guide", "residual": True, "unpaired": False} | found
        unpaired = trial.candidate.unpaired and bool(len(problem.x_unlabeled) + len(problem.y_unlabeled))
        sort = {"member": "BCDE", "residual": trial.candidate.guided, "unpaired": unpaired}
        return sort | found | {name: round(value, 4) for name, value in self.plan.options(trial.candidate).items()}

    def _measured(self, *mixed: Any) -> np.ndarray:
        found = self.judge.marginals(self.judge.blocks(*mixed))
        schema, values = self.judge.blank.y, self.judge.values
        return np.concatenate([evaluation.measure(schema, each, values[rows]) for rows, each in found], 1)

    def _targets(self, mixed: Any, twins: tuple["Trial", "Trial"] | None) -> dict[str, dict[str, Any]]:
        schema, weights = self.judge.blank.y, self.judge.weights[self.judge.rows(len(self.judge.folds))]
        targets = evaluation.totals(schema, self._measured(*mixed), weights)
        cheap = {t.candidate: evaluation.totals(schema, self._measured([t]), weights) for t in self.cheap}
        gains = np.subtract(*(self._measured([twin])[0] for twin in twins[::-1])) if twins else None
        for name, found in targets.items():
            best = min(cheap, key=lambda model: cheap[model][name]["error"])
            found |= {"cheap_model": best} | {f"cheap_{key}": cheap[best][name][key] for key in ("error", "coverage")}
            found["unpaired_rows"] = None if gains is None else _verdict(gains[:, schema.names.index(name)])
        return targets


def _verdict(gains: np.ndarray) -> str:
    """A mean gain counts if it is over two standard errors."""
    gains = gains[~np.isnan(gains)]
    if len(gains) < 2 or abs(gains.mean()) <= 2 * gains.std() / np.sqrt(len(gains)):
        return "no clear effect"
    return "helped" if gains.mean() > 0 else "hurt"
