"""From a problem to a mixture of BCDEs and its report."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from bcde_tf.data.arrays.layout import ARRAY
from bcde_tf.data.problem import Problem
from bcde_tf.estimator.linear import Linear
from bcde_tf.estimator.plan import Plan
from bcde_tf.estimator.search import MIN_SHARE, Member, Search, weigh
from bcde_tf.models import whitening
from bcde_tf.models.ensemble import Ensemble
from bcde_tf.models.groups import Groups
from bcde_tf.models.likelihoods import Bernoulli, DiscretizedLogistic, Likelihood
from bcde_tf.models.mixtures import is_screened


def fit_ensemble(
    problem: Problem, effort: float, likelihoods: tuple[Any, Any], seed: int, directory: Path | None, verbose: bool
) -> tuple[Ensemble, dict[str, Any]]:
    plan = Plan.make(problem, effort, *likelihoods)
    groups = {
        s: Groups(f"{s}_likelihood", plan.model[f"{s}_likelihood"], len(getattr(problem, s).supports)) for s in "xy"
    }
    for side in "xy":
        for name, rows in problem.data.as_given(side).items():
            groups[side].check(name, rows)
    gaussian = groups["y"].mask(whitening.applies_to)
    # A table's wild cells are blank already.
    screened = {side: groups[side].mask(is_screened) & (not getattr(problem, side).has_blanks) for side in "xy"}
    data = problem.data.suited({"x": ARRAY, "y": ARRAY}, screened)

    supports = np.empty(data.y.shape[1], object)
    for group in groups["y"]:
        supports[group.columns] = _support(group.likelihood)
    linear = Linear(data.x, data.y, list(supports))
    baseline = max(linear.log_probs(*data.validation).values(), key=np.mean)
    members = Search(plan, data, linear, baseline, gaussian, seed, directory, verbose).run()

    shares = weigh(members)
    if problem.y.has_blanks:
        # A row with a blank target needs a member that does not whiten.
        plain = min(
            (i for i, m in enumerate(members) if not m.model.parts.y.mixed.any()), key=lambda i: members[i].loss
        )
        shares[plain] = max(shares[plain], MIN_SHARE)
        shares /= shares.sum()
    kept = [member for member, share in zip(members, shares, strict=True) if share]
    ensemble = Ensemble([m.model for m in kept], shares[shares > 0].tolist(), [m.candidate.residual for m in kept], "")
    if any(ensemble.residual):
        ensemble.centre.assign(linear.centre)
        ensemble.slope.assign(linear.slope * gaussian)
    return ensemble, _report(problem, plan, members, shares, baseline)


def _support(likelihood: Likelihood) -> str:
    """The baseline must give a density where the model does, and a probability elsewhere."""
    if likelihood.continuous:
        return "real"
    named = {Bernoulli(): "bit", DiscretizedLogistic(): "byte"}
    return named.get(likelihood, "count" if getattr(likelihood, "counts", False) else "whole")


def _report(problem: Problem, plan: Plan, members: list[Member], shares: np.ndarray, baseline: np.ndarray) -> dict:
    mixed = special.logsumexp([member.scores for member in members], 0, shares[:, None])
    alone = next((member for member in members if not member.candidate.unpaired), None)
    twins = [m.loss for m in members if alone and m.candidate == alone.candidate._replace(unpaired=True)]
    shared = {name: value for name, value in (plan.model | plan.training).items() if isinstance(value, int | float)}
    return {
        "rows": problem.rows | {"validation pairs": len(mixed)},
        "validation_loss": -float(mixed.mean()),
        "linear_loss": -float(baseline.mean()),
        "lead_standard_error": float((mixed - baseline).std() / np.sqrt(len(mixed))),
        "with_unpaired_loss": float(np.mean(twins)) if twins else None,
        "without_unpaired_loss": alone and alone.loss,
        "members": [
            {name: round(value, 4) for name, value in plan.options(member.candidate).items()}
            | {
                "residual": member.candidate.residual,
                "unpaired": member.candidate.unpaired and problem.data.has_unpaired,
            }
            | {"validation_loss": member.loss, "share": float(share)}
            for member, share in zip(members, shares, strict=True)
        ],
        "settings": {name: value for name, value in shared.items() if name not in ("tie_strength", "steps_per_epoch")},
    }
