"""Which BCDEs to train: rounds on the first fold, each from the best so far, then the winners on the others."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from bcde_tf.data.arrays.folds import LATER_TIMES, Folds
from bcde_tf.estimator.judging import Judge, Trial
from bcde_tf.estimator.networks import Job, Workshop
from bcde_tf.estimator.plan import FEW_TARGETS, VALIDATIONS, Candidate, Plan
from bcde_tf.estimator.stacking import is_behind
from bcde_tf.predictive.members import Network, Shape

CLEARLY = 3
"""Standard errors."""
MOST_OF_THE_PAIRS = 0.6


@dataclasses.dataclass
class Search:
    """Trains and judges.

    Attributes:
        guide: The trial of the guide alone, if the user's likelihood allows one.
        has_unpaired: Whether to try the best BCDE without those rows too.
    """

    plan: Plan
    workshop: Workshop
    judge: Judge
    folds: Folds
    guide: Trial | None
    has_unpaired: bool

    def __post_init__(self) -> None:
        self._best_epochs: dict[Candidate, int] = {}
        # A row of many targets tells sorts of BCDE far apart, so less evidence will do.
        wide = len(self.judge.blank.widths) > FEW_TARGETS
        self._clearly, self._folds_without_unpaired = (1, 1) if wide else (CLEARLY, 2)

    def usual_steps(self) -> int:
        others = len(self.folds.judging) - 1
        long = 2 * self.plan.rounds + others + self._folds_without_unpaired * self.has_unpaired * bool(others)
        return long * self.plan.steps(Candidate()) + others * self.plan.steps(self.plan.guided())

    def run(self) -> list[Trial]:
        trials: list[Trial] = []
        for number in range(self.plan.rounds):
            trials += self._continued([Trial(each, (), np.empty(0)) for each in self._next(trials, number)], 1)
            self.workshop.progress.show({"val_loss": min(trial.loss for trial in trials)})
        if (count := len(self.folds.judging)) == 1:
            return trials
        winners = self._winners(trials)
        twins = [Trial(_best(winners).candidate._replace(unpaired=False), (), np.empty(0))] * self.has_unpaired
        losers = [trial for trial in trials if not any(trial is winner for winner in winners)]
        return losers + self._continued([*winners, *twins], count)

    def _next(self, trials: list[Trial], number: int) -> list[Candidate]:
        """Untried neighbours of the best, then the best again. With one fold, it ends without unpaired rows."""
        several = len(self.folds.judging) > 1
        if not trials:
            first = self.plan.first()
            return [first[0], self.plan.guided()] if self.guide and (several or self.plan.rounds == 1) else first
        best = _best([trial for trial in trials if not (several and trial.candidate.guided)])
        wanted = list(self.plan.neighbours(best.candidate, self._best_epochs[best.candidate]))
        if self.guide and not is_behind(self.guide.scores, best.scores, 1):
            wanted.insert(0, self.plan.guided())
        tried = [(trial.candidate.guided, self.plan.options(trial.candidate)) for trial in trials]
        wanted = [each for each in [*self.plan.first(), *wanted] if (each.guided, self.plan.options(each)) not in tried]
        wanted += [best.candidate] * 2
        if number == self.plan.rounds - 1 and self.has_unpaired and not several:
            wanted[1] = best.candidate._replace(unpaired=False)
        return wanted[:2]

    def _winners(self, trials: list[Trial]) -> list[Trial]:
        """The best unguided and the best guided trial, but for one that is clearly behind the other or the guide."""
        sorts = [[trial for trial in trials if trial.candidate.guided == guided] for guided in (False, True)]
        best, rivals = _best(trials), [_best(trials), *([self.guide] if self.guide else [])]
        found = [_best(sort) for sort in sorts if sort]
        return [t for t in found if t is best or not any(is_behind(t.scores, r.scores, self._clearly) for r in rivals)]

    def _continued(self, trials: Sequence[Trial], folds: int) -> list[Trial]:
        """The trials, each with members up to that many folds."""
        ends = [folds if trial.candidate.unpaired else min(folds, self._folds_without_unpaired) for trial in trials]
        places = [(i, fold) for i, trial in enumerate(trials) for fold in range(len(trial.members), ends[i])]
        trained = self.workshop.train([Job(trials[i].candidate, *self.folds.judging[fold]) for i, fold in places])
        result = list(trials)
        for (i, _), (network, best_epoch) in zip(places, trained, strict=True):
            self._best_epochs.setdefault(trials[i].candidate, best_epoch)
            result[i] = self.judge.extended(result[i], network)
        return result

    def finalists(self, trials: Sequence[Trial], shares: np.ndarray) -> list[tuple[Network | Shape, float]]:
        """The folds' own BCDEs and their shares. Where those missed some pairs, the best are trained again on all."""
        judging, train = self.folds.judging, self.folds.train
        saw_most = min(len(fold.train) for fold in judging) >= MOST_OF_THE_PAIRS * len(train)
        recent = saw_most and LATER_TIMES not in self.folds.judged
        members = [list(trial.members) * recent for trial in trials]
        if not recent or len(np.unique(np.concatenate([fold.train for fold in judging]))) < len(train):
            again = np.argsort(-shares, kind="stable")[: 2 if recent else None]
            jobs = [Job(self._unvalidated(trials[i].candidate), train, judging[0].held) for i in again]
            for i, (network, _) in zip(again, self.workshop.train(jobs), strict=True):
                members[i].append(network)
        return [
            (self.workshop.oriented(member), share / len(own))
            for own, share in zip(members, shares, strict=True)
            for member in own
            if isinstance(member, Network)
        ]

    def _unvalidated(self, candidate: Candidate) -> Candidate:
        """With no pairs to stop it, a BCDE that was best early must be short."""
        return candidate._replace(short=candidate.short or self._best_epochs[candidate] <= VALIDATIONS // 2)


def _best(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)
