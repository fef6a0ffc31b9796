"""Which BCDEs to train: rounds on the first fold, each from the best so far, and then the winners on the others.

It ends after the first round if that adds nothing to the baseline.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from bcde_tf.data.arrays.folds import LATER_TIMES, Folds
from bcde_tf.estimator.plan import EPOCHS, FEW_TARGETS, Candidate, Plan
from bcde_tf.estimator.pool import TrainingPool
from bcde_tf.estimator.shares import is_behind
from bcde_tf.estimator.training_sets import Job
from bcde_tf.estimator.validation import CrossValidation, Trial
from bcde_tf.models.member import ModelMember

A_ROUND = 2
MOST_OF_THE_PAIRS = 0.6
MAX_REFITTED = 2
"""If the folds' own BCDEs are kept."""
PROBED_ROWS = 32


class Tried(NamedTuple):
    """A candidate, how it did, and the epoch at which it was best on the first fold."""

    candidate: Candidate
    trial: Trial = Trial()
    best_epoch: int = 0


class Evidence(NamedTuple):
    """How much it takes to tell sorts of BCDE apart. A row of many targets tells them far apart, so less will do."""

    standard_errors: int
    folds_without_unpaired: int

    @classmethod
    def needed(cls, targets: int) -> "Evidence":
        return cls(1, 1) if targets > FEW_TARGETS else cls(3, 2)


def expected_steps(plan: Plan, folds: int, targets: int, has_unpaired: bool) -> int:
    """Of a usual search."""
    other_folds = folds - 1
    long_runs = A_ROUND * plan.rounds + other_folds
    if has_unpaired and other_folds:
        long_runs += Evidence.needed(targets).folds_without_unpaired
    return long_runs * plan.steps(Candidate()) + other_folds * plan.steps(plan.residual_candidate())


@dataclasses.dataclass(frozen=True)
class Search:
    """`baseline` is the trial of the baseline by itself, unless the user's likelihood allows none."""

    pool: TrainingPool
    validation: CrossValidation
    folds: Folds
    baseline: Trial | None

    @property
    def _several_folds(self) -> bool:
        return len(self.folds.judging) > 1

    @property
    def _evidence(self) -> Evidence:
        return Evidence.needed(len(self.validation.template.links))

    def run(self) -> list[Tried]:
        plan = self.pool.plan
        tried = self._trained([Tried(candidate) for candidate in self._first_round()], folds=1)
        if self._add_nothing(tried):
            return tried
        for number in range(2, plan.rounds + 1):
            candidates = self._next_round(tried, is_last=number == plan.rounds)
            tried += self._trained([Tried(candidate) for candidate in candidates], folds=1)
        if not self._several_folds:
            return tried

        winners = self._winners(tried)
        losers = [each for each in tried if not any(each is winner for winner in winners)]
        if self.pool.rows.has_unpaired:
            winners.append(Tried(_best(winners).candidate._replace(unpaired=False)))
        return losers + self._trained(winners, folds=len(self.folds.judging))

    def _first_round(self) -> list[Candidate]:
        plan = self.pool.plan
        first, second = plan.first_candidates()
        if self.baseline and (self._several_folds or plan.rounds == 1):
            return [first, plan.residual_candidate()]
        return [first, second]

    def _add_nothing(self, tried: list[Tried]) -> bool:
        """That is known only once both sorts were tried."""
        if self.baseline is None or not any(each.candidate.residual for each in tried):
            return False
        return not any(self.validation.may_add_to(self.baseline, each.trial) for each in tried)

    def _next_round(self, tried: list[Tried], is_last: bool) -> list[Candidate]:
        """Untried neighbours of the best, and then the best again. With one fold, it ends without the unpaired rows."""
        plan = self.pool.plan
        # With several folds the residual candidate goes on by itself, so the search is for one of y itself.
        best = _best([each for each in tried if not (self._several_folds and each.candidate.residual)])
        wanted = plan.first_candidates()
        if self.baseline and not is_behind(self.baseline.scores, best.trial.scores, standard_errors=1):
            wanted.append(plan.residual_candidate())
        wanted += plan.neighbours(best.candidate, best.best_epoch)

        done = [(each.candidate.residual, plan.options(each.candidate)) for each in tried]
        untried = [candidate for candidate in wanted if (candidate.residual, plan.options(candidate)) not in done]
        first, second, *_ = *untried, best.candidate, best.candidate
        if is_last and self.pool.rows.has_unpaired and not self._several_folds:
            second = best.candidate._replace(unpaired=False)
        return [first, second]

    def _winners(self, tried: list[Tried]) -> list[Tried]:
        """The best of y itself and that of the residuals, each unless clearly behind the other or the baseline."""
        best = _best(tried)
        rivals = [best.trial, self.baseline] if self.baseline else [best.trial]
        winners = []
        for residual in (False, True):
            if same_sort := [each for each in tried if each.candidate.residual == residual]:
                leader = _best(same_sort)
                behind = (
                    is_behind(leader.trial.scores, rival.scores, self._evidence.standard_errors) for rival in rivals
                )
                if leader is best or not any(behind):
                    winners.append(leader)
        return winners

    def _trained(self, tried: Sequence[Tried], folds: int) -> list[Tried]:
        """The same, each with members up to that many folds."""
        owners, jobs = [], []
        for number, each in enumerate(tried):
            end = folds if each.candidate.unpaired else min(folds, self._evidence.folds_without_unpaired)
            for fold in self.folds.judging[len(each.trial.members) : end]:
                owners.append(number)
                jobs.append(Job(each.candidate, fold.train, fold.held))
        result = list(tried)
        for number, (member, best_epoch) in zip(owners, self.pool.train(jobs), strict=True):
            before = result[number]
            trial = self.validation.extended(before.trial, member)
            result[number] = Tried(before.candidate, trial, before.best_epoch or best_epoch)
        self.pool.progress.show({"val_loss": _best(result).trial.loss})
        return result

    def final_members(self, kept: Sequence[Tried], shares: np.ndarray) -> list[tuple[ModelMember, float]]:
        """The folds' own BCDEs, with their shares. Where those missed some pairs, the best are trained again on all."""
        judging, train = self.folds.judging, self.folds.train
        each_saw_most = min(len(fold.train) for fold in judging) >= MOST_OF_THE_PAIRS * len(train)
        keeps_folds = each_saw_most and LATER_TIMES not in self.folds.judged
        every_pair_was_seen = len(np.unique(np.concatenate([fold.train for fold in judging]))) == len(train)
        members = [list(each.trial.members) if keeps_folds else [] for each in kept]

        if not (keeps_folds and every_pair_was_seen):
            by_share = np.argsort(-shares, kind="stable")
            refitted = by_share[:MAX_REFITTED] if keeps_folds else by_share
            jobs = [Job(_without_early_stopping(kept[number]), train, judging[0].held) for number in refitted]
            for number, trained in zip(refitted, self.pool.train(jobs), strict=True):
                members[number].append(trained.member)

        pairs = self.validation.context
        probed = pairs.take(np.linspace(0, len(pairs.x) - 1, PROBED_ROWS).astype(int))
        return [
            (cast(ModelMember, member).with_noise_axes(probed), share / len(of_one_sort))
            for of_one_sort, share in zip(members, shares, strict=True)
            for member in of_one_sort
        ]


def _without_early_stopping(tried: Tried) -> Candidate:
    """With no pairs to stop it, a BCDE that was best early must be short."""
    return tried.candidate._replace(short=tried.candidate.short or tried.best_epoch <= EPOCHS // 2)


def _best(tried: Sequence[Tried]) -> Tried:
    return min(tried, key=lambda each: each.trial.loss)
