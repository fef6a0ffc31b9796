"""Which BCDEs the search tries, and how long, from the sizes of the data alone. Its constants come from tuning rows."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bcde_tf.data.grid import Grid
from bcde_tf.data.problem import Problem
from bcde_tf.data.supports import REAL, Support
from bcde_tf.likelihoods.base import Likelihood
from bcde_tf.likelihoods.bernoulli import Bernoulli
from bcde_tf.likelihoods.gaussian import Gaussian
from bcde_tf.likelihoods.groups import Groups, Likelihoods
from bcde_tf.likelihoods.mixtures import GaussianMixture
from bcde_tf.likelihoods.pixels import DiscretizedLogistic
from bcde_tf.likelihoods.whole_numbers import WholeNumbers
from bcde_tf.models import whitening

# The first is none, but keeps the architecture, and so the compiled step, of the others.
WHITENINGS = (1e-9, 0.25, 0.5, 0.75, 0.95)
HALF_WHITENED, MOST_WHITENED = 2, len(WHITENINGS) - 1
X_WHITENING = 0.6
WEIGHT_STEP = 3.0
PAIRS_ALONE = 100.0
"""The pairs' weight that drowns the rows which stand in for unpaired ones."""
FEW_TARGETS = 16
"""Up to this many each get a mixture as their likelihood, and their baseline's location as a hint in x."""
MANY_UNPAIRED_Y = 1000
"""With few targets, this many teach finer shapes: the BCDEs get richer mixtures, and are fewer but train for longer."""
NARROW = 32
ROUNDS = 4
EPOCHS = 10
STEP_RANGE = 1200, 10_000


class Candidate(NamedTuple):
    """What differs between BCDEs.

    Attributes:
        weight: Steps of `WEIGHT_STEP` from the first guess at the pairs' weight.
        whitening: A place in `WHITENINGS`.
        short: Whether it takes a quarter of the steps.
        residual: Whether it models what the baseline leaves.
        unpaired: Whether it sees the unpaired rows.
    """

    weight: int = 0
    whitening: int = 0
    short: bool = False
    residual: bool = False
    unpaired: bool = True


class Side(NamedTuple):
    """Of x or y: the user's likelihood if there is one, and which of the networks' columns have blanks."""

    likelihood: Likelihoods | None
    has_blanks: np.ndarray


@dataclasses.dataclass(frozen=True)
class Plan:
    """The options that all BCDEs share, and the rounds of two each that search on the first fold.

    Attributes:
        model, training: Options of `BCDE.for_data` and of `HybridTrainer`.
        pair_weight: The first guess at it. None with few unpaired rows, where it has little effect.
        whitens: Whether y has several columns that whitening applies to.
        hints: How many of the baseline's locations follow x.
    """

    model: dict[str, Any]
    training: dict[str, Any]
    rounds: int
    pair_weight: float | None
    conditional_weight: float
    whitens: bool
    hints: int

    @classmethod
    def make(cls, problem: Problem, effort: float, x: Side, y: Side, with_baseline: bool) -> Self:
        x_supports, y_supports = problem.x_schema.supports, problem.y_schema.supports
        few_numbers = sum(support.kind != "bit" for support in y_supports) <= FEW_TARGETS
        fine_shapes = few_numbers and len(problem.y_unlabeled) >= MANY_UNPAIRED_Y
        takes_hints = with_baseline and len(y_supports) <= FEW_TARGETS and x.likelihood is None
        hints = len(y_supports) if takes_hints else 0
        x_likelihood = x.likelihood or _likelihoods([*x_supports, *[REAL] * hints], target=False, gaussians=1)
        gaussians = 4 if fine_shapes else 2 if few_numbers else 1
        y_likelihood = y.likelihood or _likelihoods(y_supports, target=True, gaussians=gaussians)
        # Whitening leaves marked columns alone, and a whole number's cell must stay upright.
        x_marked = np.r_[x.has_blanks, np.zeros(hints, bool)]
        y_marked = y.has_blanks | [support.kind == "fine" for support in y_supports]
        whitens = _can_whiten(y_likelihood, y_marked)

        folds = problem.folds.judging
        pairs = len(folds[0].train)
        width = _width(pairs, len(x_supports), len(y_supports), len(folds))
        model = {
            "factored": True,
            "hidden_size": width,
            "latent_size": width // 4,
            "whiten_x": X_WHITENING if _can_whiten(x_likelihood, x_marked) else 0.0,
            "x_likelihood": x_likelihood,
            "y_likelihood": y_likelihood,
            "x_layout": {"marked": np.flatnonzero(x_marked).tolist()},
            "y_layout": {"marked": np.flatnonzero(y_marked).tolist()},
        }

        # A wide x would drown p(y | x). And the more pairs there are for each column, the more they may weigh.
        columns = len(problem.x_schema.names) + len(problem.y_schema.names)
        unpaired = max(len(problem.x_unlabeled), len(problem.y_unlabeled))
        conditional_weight = float(np.clip(len(x_supports) / len(y_supports), 1, 10))
        pair_weight = max(1, 0.25 * math.sqrt(pairs / columns / conditional_weight) * unpaired / pairs)
        return cls(
            model=model,
            training=_training(problem, effort, width, few_numbers, fine_shapes),
            rounds=_rounds(effort, len(folds), width > 64 or fine_shapes, whitens),
            pair_weight=pair_weight if 2 * unpaired > pairs else None,
            conditional_weight=conditional_weight,
            whitens=whitens,
            hints=hints,
        )

    def steps(self, candidate: Candidate) -> int:
        return EPOCHS * self.options(candidate)["steps_per_epoch"]

    def first_candidates(self) -> list[Candidate]:
        """Those of y itself to start from."""
        if self.pair_weight is None:
            return [Candidate(weight=1, whitening=HALF_WHITENED if self.whitens else 0), Candidate(short=True)]
        return [Candidate(), Candidate(whitening=HALF_WHITENED) if self.whitens else Candidate(weight=1)]

    def residual_candidate(self) -> Candidate:
        """What the baseline leaves is simple, so it is learnt quickly."""
        return Candidate(whitening=MOST_WHITENED if self.whitens else 0, short=True, residual=True)

    def neighbours(self, best: Candidate, best_epoch: int) -> Iterator[Candidate]:
        """A run that was best before its rate had fallen far overfits, so a shorter one comes first."""
        if best.short or best_epoch <= 0.8 * EPOCHS:
            yield best._replace(short=not best.short)
        for change in (1, -1):
            if self.whitens and 0 <= best.whitening + change < len(WHITENINGS):
                yield best._replace(whitening=best.whitening + change)
            yield best._replace(weight=best.weight + change)

    def options(self, candidate: Candidate) -> dict[str, Any]:
        """Where the pairs' weight has little effect, the search varies that of C."""
        factor = WEIGHT_STEP**candidate.weight
        if self.pair_weight is None:
            pair_weight, conditional_weight = 1.0, self.conditional_weight * factor
        else:
            pair_weight, conditional_weight = max(1.0, self.pair_weight * factor), self.conditional_weight
        steps = self.training["steps_per_epoch"]
        return {
            "whiten": WHITENINGS[candidate.whitening] if self.whitens else 0.0,
            "pair_weight": pair_weight if candidate.unpaired else PAIRS_ALONE,
            "conditional_weight": conditional_weight,
            "steps_per_epoch": math.ceil(steps / 4) if candidate.short else steps,
        }


def _training(problem: Problem, effort: float, width: int, few_numbers: bool, fine_shapes: bool) -> dict[str, Any]:
    folds = problem.folds.judging
    pairs = len(folds[0].train)
    columns = len(problem.x_schema.names) + len(problem.y_schema.names)
    steps_at_240_pairs = 1400 if few_numbers and len(folds) > 1 else 2000
    rows = pairs + len(problem.y_unlabeled) if fine_shapes else pairs
    steps = math.sqrt(effort) * np.clip(steps_at_240_pairs * (rows / 240) ** 0.3, *STEP_RANGE)
    batch_size = 128 if pairs > 4000 else 64
    rate = 0.02 if fine_shapes else 0.01
    if width == NARROW:
        # Its step takes about as long with many rows as with few.
        steps, batch_size, rate = steps / 3, 128, 0.02
    most_validation_samples = 50 if len(folds) == 1 else 20
    return {
        "preset": "automatic",
        "tie_strength": math.inf,
        "epochs": EPOCHS,
        "steps_per_epoch": math.ceil(steps / EPOCHS),
        "validate_every": 2 if width == NARROW else 1,
        "validation_samples": int(np.clip(20_000 // len(folds[0].held), 10, most_validation_samples)),
        "batch_size": min(batch_size, *(len(fold.train) for fold in folds)),
        "learning_rate": rate * min(1, math.sqrt(64 / width)),
        "kl_warmup_fraction": 0.4,
        "weight_decay": float(np.clip(0.5 * math.sqrt(columns / pairs), 0.02, 0.6)),
        "frozen_norm_fraction": 1.0,
    }


def _rounds(effort: float, folds: int, slow_runs: bool, whitens: bool) -> int:
    """With several folds, the winners' training on the others takes the time of two rounds or more."""
    with_one_fold = ROUNDS - 1 if slow_runs else ROUNDS
    with_several = 2 if whitens else 1
    return max(1, round(math.sqrt(effort) * (with_one_fold if folds == 1 else with_several)))


def _width(pairs: int, inputs: int, targets: int, folds: int) -> int:
    if pairs <= 500 and targets <= 5 and folds > 1:
        return NARROW
    if pairs <= 4000 and inputs + targets <= 400:
        return 64
    return 256 if pairs > 2000 and targets > 200 else 128


def _can_whiten(likelihoods: Likelihoods, marked: np.ndarray) -> bool:
    groups = Groups("", likelihoods, Grid.of_shape(marked.shape))
    eligible = groups.for_each_column(lambda group: whitening.applies_to(group.likelihood)) & ~marked
    return bool(eligible.sum() > 1 and len(marked) <= whitening.MAX_COLUMNS)


def _likelihoods(supports: Sequence[Support], target: bool, gaussians: int) -> Likelihoods:
    """A few targets each get a mixture. Among many, z itself makes the shapes, and mixtures only cost time."""
    real = GaussianMixture(gaussians) if gaussians > 1 else Gaussian()
    components = max(3, gaussians) if gaussians > 1 else 1
    by_kind: dict[str, Likelihood] = {
        "bit": Bernoulli(),
        "byte": DiscretizedLogistic(),
        "real": real,
        "fine": real,
        "whole": WholeNumbers(components, strict=target),
        "count": WholeNumbers(components, counts=target, strict=target),
    }
    likelihoods = tuple(by_kind[support.kind] for support in supports)
    return likelihoods[0] if len(set(likelihoods)) == 1 else likelihoods
