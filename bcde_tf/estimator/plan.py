"""Which BCDEs the search tries, and how long, from the sizes of the data alone. Its constants come from tuning rows."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from bcde_tf.data.problem import Problem
from bcde_tf.data.tables.columns import Support
from bcde_tf.models import whitening
from bcde_tf.models.groups import Groups, Likelihoods
from bcde_tf.models.likelihoods import Bernoulli, DiscretizedLogistic, Gaussian
from bcde_tf.models.mixtures import GaussianMixture, WholeNumbers

# The first is none, but keeps the architecture, and so the compiled step, of the others.
WHITENINGS = (1e-9, 0.25, 0.5, 0.75, 0.95)
WEIGHT_STEP = 3.0
# The pairs' weight that drowns the rows which stand in for unpaired ones.
PAIRS_ALONE = 100.0
FEW_TARGETS = 16
ROUNDS = 4
VALIDATIONS = 10
STEP_RANGE = 1200, 10_000


class Candidate(NamedTuple):
    """What differs between BCDEs.

    Attributes:
        weight: Steps of `WEIGHT_STEP` from the first guess at the pairs' weight.
        whitening: A place in `WHITENINGS`.
        short: Whether it takes a quarter of the steps.
        guided: Whether it models what the guide leaves.
        unpaired: Whether it sees the unpaired rows.
    """

    weight: int = 0
    whitening: int = 0
    short: bool = False
    guided: bool = False
    unpaired: bool = True


class Sides(NamedTuple):
    """Something of x and of y."""

    x: Any
    y: Any


@dataclasses.dataclass(frozen=True)
class Plan:
    """The options that all BCDEs share, and the rounds of two each that search on the first fold.

    Attributes:
        model, training: Options of `BCDE.for_data` and of `HybridTrainer`.
        first_weight: The first guess at `pair_weight`. None with few unpaired rows, where it has little effect.
        whitens: Whether y has several columns that whitening applies to.
        hints: How many of the guide's locations follow x.
    """

    model: dict[str, Any]
    training: dict[str, Any]
    rounds: int
    first_weight: float | None
    conditional_weight: float
    whitens: bool
    hints: int

    @classmethod
    def make(cls, problem: Problem, effort: float, given: Sides, blank: Sides) -> Self:
        """`given` are the user's likelihoods or None, and `blank` says which of the networks' columns have blanks."""
        x, y = problem.x_schema.supports, problem.y_schema.supports
        few = sum(support.kind != "bit" for support in y) <= FEW_TARGETS
        hints = len(y) if len(y) <= FEW_TARGETS and given.x is None else 0
        likelihoods = Sides(
            given.x or _likelihoods([*x, *[Support("real")] * hints], False, False),
            given.y or _likelihoods(y, True, few),
        )
        # Whitening leaves marked columns alone, and a whole number's cell must stay upright.
        marked = Sides(np.r_[blank.x, np.zeros(hints, bool)], blank.y | [support.kind == "fine" for support in y])
        whitens = Sides(*map(_can_whiten, likelihoods, marked))

        pairs, folds = len(problem.folds.judging[0].train), problem.folds.judging
        unpaired = max(len(problem.x_unlabeled), len(problem.y_unlabeled))
        columns = len(problem.x_schema.names) + len(problem.y_schema.names)
        width = _width(pairs, len(x), len(y), len(folds))
        narrow = width < 64
        model = {"factored": True, "hidden_size": width, "latent_size": width // 4, "whiten_x": 0.6 * whitens.x}
        for side, likelihood, mask in zip("xy", likelihoods, marked, strict=True):
            model |= {f"{side}_likelihood": likelihood, f"{side}_layout": {"marked": np.flatnonzero(mask).tolist()}}
        usual_steps = (1400 if few and len(folds) > 1 else 2000) * (pairs / 240) ** 0.3
        training = {
            "preset": "automatic",
            "tie_strength": math.inf,
            "epochs": VALIDATIONS,
            "steps_per_epoch": math.ceil(math.sqrt(effort) * np.clip(usual_steps, *STEP_RANGE) / VALIDATIONS),
            "validate_every": 1,
            "validation_samples": int(np.clip(20_000 // len(folds[0].held), 10, 50 if len(folds) == 1 else 20)),
            "batch_size": min(*(len(fold.train) for fold in folds), 128 if pairs > 4000 else 32 if narrow else 64),
            "learning_rate": 0.01 * min(1, math.sqrt(64 / width)),
            "kl_warmup_fraction": 0.4,
            "weight_decay": float(np.clip(0.5 * math.sqrt(columns / pairs), 0.02, 0.6)),
            "frozen_norm_fraction": 1.0,
        }
        # A wide x would drown p(y | x). And the more pairs there are for each column, the more they may weigh.
        conditional = float(np.clip(len(x) / len(y), 1, 10))
        weight = max(1, 0.25 * math.sqrt(pairs / columns / conditional) * unpaired / pairs)
        # With several folds, the winners' training on the others takes the time of two rounds or more.
        rounds = ROUNDS - (width > 64) if len(folds) == 1 else 1 + whitens.y
        rounds = max(1, round(math.sqrt(effort) * rounds))
        return cls(model, training, rounds, weight if 2 * unpaired > pairs else None, conditional, whitens.y, hints)

    def steps(self, candidate: Candidate) -> int:
        return VALIDATIONS * self.options(candidate)["steps_per_epoch"]

    def first(self) -> list[Candidate]:
        """Unguided candidates to start from."""
        if self.first_weight is None:
            return [Candidate(weight=1, whitening=2 * self.whitens), Candidate(short=True)]
        return [Candidate(), Candidate(whitening=2) if self.whitens else Candidate(weight=1)]

    def guided(self) -> Candidate:
        """What a guide leaves is simple, so it is learnt quickly."""
        return Candidate(whitening=(len(WHITENINGS) - 1) * self.whitens, short=True, guided=True)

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


def _width(pairs: int, inputs: int, targets: int, folds: int) -> int:
    if pairs <= 500 and targets <= 5 and folds > 1:
        return 32
    if pairs <= 4000 and inputs + targets <= 400:
        return 64
    return 256 if pairs > 2000 and targets > 200 else 128


def _can_whiten(likelihoods: Likelihoods, marked: np.ndarray) -> bool:
    eligible = Groups("", likelihoods, len(marked)).mask(whitening.applies_to) & ~marked
    return bool(eligible.sum() > 1 and len(marked) <= whitening.MAX_COLUMNS)


def _likelihoods(supports: list[Support], target: bool, mixed: bool) -> Likelihoods:
    """A few targets each get a mixture. Among many, z itself makes the shapes, and mixtures only cost time."""
    real, whole = GaussianMixture(2) if mixed else Gaussian(), WholeNumbers(3 if mixed else 1, strict=target)
    by_kind = {
        "bit": Bernoulli(),
        "byte": DiscretizedLogistic(),
        "real": real,
        "fine": real,
        "whole": whole,
        "count": dataclasses.replace(whole, counts=target),
    }
    likelihoods = tuple(by_kind[support.kind] for support in supports)
    return likelihoods[0] if len(set(likelihoods)) == 1 else likelihoods
