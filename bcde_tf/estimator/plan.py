"""What the search tries, and how long, from the sizes of the data alone. Its constants come from tuning rows."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bcde_tf.data.problem import Problem
from bcde_tf.models import whitening
from bcde_tf.models.groups import Groups, Likelihoods, as_likelihoods
from bcde_tf.models.likelihoods import Bernoulli, DiscretizedLogistic, Gaussian
from bcde_tf.models.mixtures import GaussianMixture, WholeNumbers

# The first is none, but keeps the architecture, and so the compiled step, of the others.
WHITENINGS = (1e-9, 0.25, 0.5, 0.75, 0.95)
WEIGHT_STEP = 3.0
# The pairs' weight that drowns the rows which stand in for unpaired ones.
PAIRS_ALONE = 100.0
MAX_MIXED_TARGETS = 16
ROUNDS = 4
VALIDATIONS = 10
STEP_RANGE = 1500, 10_000


class Candidate(NamedTuple):
    """What differs between members.

    Attributes:
        weight: Steps of `WEIGHT_STEP` from the first guess at the pairs' weight.
        whitening: A place in `WHITENINGS`.
        short: Whether it takes a quarter of the steps.
        residual: Whether the BCDE models what a linear regression leaves.
        unpaired: Whether it sees the unpaired rows.
    """

    weight: int = 0
    whitening: int = 0
    short: bool = False
    residual: bool = False
    unpaired: bool = True


@dataclasses.dataclass(frozen=True)
class Plan:
    """The options that all members share, and the rounds of two members each.

    Attributes:
        model, training: Options of `BCDE.for_data` and of `HybridTrainer`.
        first_weight: The first guess at `pair_weight`. None with few unpaired rows, where it has little effect.
        whitens: Whether y has several columns that whitening applies to.
    """

    model: dict[str, Any]
    training: dict[str, Any]
    rounds: int
    first_weight: float | None
    conditional_weight: float
    whitens: bool

    @classmethod
    def make(cls, problem: Problem, effort: float, x_likelihood: Any, y_likelihood: Any) -> Self:
        data, model, whitens = problem.data, dict[str, Any](factored=True), {}
        for side, coding, given in (("x", problem.x, x_likelihood), ("y", problem.y, y_likelihood)):
            name, size = f"{side}_likelihood", len(coding.supports)
            model[name] = _likelihoods(side, coding.supports) if given is None else as_likelihoods(name, given)
            blank = np.any([np.isnan(rows).any(0) for rows in data.training_rows(side)], 0)
            model[f"{side}_layout"] = {"marked": np.flatnonzero(blank).tolist() if coding.has_blanks else None}
            eligible = Groups(name, model[name], size).mask(whitening.applies_to) & ~blank
            whitens[side] = eligible.sum() > 1 and size <= whitening.MAX_COLUMNS

        pairs, unpaired = len(data.x), max(len(data.x_unlabeled), len(data.y_unlabeled))
        columns = problem.x.columns_count + problem.y.columns_count
        large = max(pairs / 4000, (data.x.shape[1] + data.y.shape[1]) / 400)
        width = 64 * (1 + (large > 1) + 2 * (large > 1 and pairs > 2000 and data.y.shape[1] > 200))
        model |= {"hidden_size": width, "latent_size": width // 4, "whiten_x": 0.6 * whitens["x"]}
        steps = math.sqrt(effort) * np.clip(2000 * (pairs / 240) ** 0.3, *STEP_RANGE)
        training = {
            "preset": "automatic",
            "tie_strength": math.inf,
            "epochs": VALIDATIONS,
            "steps_per_epoch": math.ceil(steps / VALIDATIONS),
            "validate_every": 1,
            "validation_samples": int(np.clip(20_000 // len(data.validation[0]), 10, 50)),
            "batch_size": min(pairs, 128 if pairs > 4000 else 64),
            "learning_rate": 0.01 * math.sqrt(64 / width),
            "kl_warmup_fraction": 0.4,
            "weight_decay": float(np.clip(0.5 * math.sqrt(columns / pairs), 0.02, 0.6)),
            "frozen_norm_fraction": 1.0,
        }
        # A wide x would drown p(y | x). And the more pairs there are for each column, the more they may weigh.
        conditional = float(np.clip(data.x.shape[1] / data.y.shape[1], 1, 10))
        weight = (
            max(1, 0.25 * math.sqrt(pairs / columns / conditional) * unpaired / pairs) if 2 * unpaired > pairs else None
        )
        rounds = max(2, round(math.sqrt(effort) * (ROUNDS - (width > 64))))
        return cls(model, training, rounds, weight, conditional, bool(whitens["y"]))

    @property
    def steps(self) -> int:
        """Those of one member."""
        return self.training["epochs"] * self.training["steps_per_epoch"]

    def first(self) -> list[Candidate]:
        if self.first_weight is None:
            return [Candidate(short=True), Candidate(weight=1, whitening=2 * self.whitens)]
        return [Candidate(), Candidate(whitening=2) if self.whitens else Candidate(weight=1)]

    def neighbours(self, best: Candidate, best_epoch: int) -> Iterator[Candidate]:
        """A run that was best before its rate had fallen far overfits, so a shorter one comes first."""
        if best.short or best_epoch <= 0.8 * VALIDATIONS:
            yield best._replace(short=not best.short)
        for change in (1, -1):
            if self.whitens and 0 <= best.whitening + change < len(WHITENINGS):
                yield best._replace(whitening=best.whitening + change)
            yield best._replace(weight=best.weight + change)

    def options(self, candidate: Candidate) -> dict[str, Any]:
        """Where the pairs' weight has little effect, the search varies that of C."""
        factor, whiten = WEIGHT_STEP**candidate.weight, WHITENINGS[candidate.whitening] * self.whitens
        if self.first_weight is None:
            pairs, conditional = 1.0, self.conditional_weight * factor
        else:
            pairs, conditional = max(1.0, self.first_weight * factor), self.conditional_weight
        pairs = pairs if candidate.unpaired else PAIRS_ALONE
        steps = math.ceil(self.training["steps_per_epoch"] / (4 if candidate.short else 1))
        return {"whiten": whiten, "pair_weight": pairs, "conditional_weight": conditional, "steps_per_epoch": steps}


def _likelihoods(side: str, supports: Sequence[str]) -> Likelihoods:
    """A few targets each get a mixture. Among many, z itself makes the shapes, and mixtures only cost time."""
    mixed = side == "y" and sum(support != "bit" for support in supports) <= MAX_MIXED_TARGETS
    whole = WholeNumbers(3 if mixed else 1, strict=side == "y")
    by_support = {
        "bit": Bernoulli(),
        "byte": DiscretizedLogistic(),
        "real": GaussianMixture(2) if mixed else Gaussian(),
        "whole": whole,
        "count": dataclasses.replace(whole, counts=side == "y"),
    }
    likelihoods = tuple(by_support[support] for support in supports)
    return likelihoods[0] if len(set(likelihoods)) == 1 else likelihoods
