"""Cross-validation: what members say of the pairs that they left out, and the shares that follow from it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bcde_tf.data.arrays.folds import Fold
from bcde_tf.estimator import shares
from bcde_tf.predictive.marginals import Marginals
from bcde_tf.predictive.members import DRAWS_A_CALL, Context, LocationScale, Member
from bcde_tf.predictive.mixture import Batch, Mixture

MAX_LEFT_OUT = 2000
DRAWS, SCORING_DRAWS = 64, 192
VALUES_AT_ONCE = 2**21
MAX_TARGETS_FOR_CRPS = 5
CRPS_SHARE_OF_ONE_TARGET, CRPS_SHARE_OF_SEVERAL = 0.75, 0.5
EVEN_LEVELS = np.arange(1, 32, 2) / 32
TRIAL_SHARES = np.array([2 / 3, 1 / 3])
"""Of the baseline and of a BCDE, in the mixture that shows whether the BCDE adds anything."""
LEAST_GAIN_IN_NATS, LEAST_GAIN_IN_CRPS = 0.05, 0.02
"""The second is a share of the baseline's."""


class Trial(NamedTuple):
    """One sort of member, cross-validated on the first folds or on all.

    Attributes:
        members: One for each of those folds.
        scores: ln p(y | x) of the pairs that they left out, fold after fold.
        baseline: What its members take for the baseline's predictions, if that is not the stack's.
    """

    members: tuple[Member, ...] = ()
    scores: np.ndarray = np.empty(0)
    baseline: LocationScale | None = None

    @property
    def loss(self) -> float:
        return -float(self.scores.mean())

    def on_the_folds_of(self, shorter: "Trial") -> "Trial":
        return self._replace(members=self.members[: len(shorter.members)], scores=self.scores[: len(shorter.scores)])


class Blend(NamedTuple):
    """Trials that are mixed: in each fold, their members by these shares. `stretch` is as for a `Mixture`."""

    trials: Sequence[Trial]
    shares: np.ndarray = np.ones(1)
    stretch: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class CrossValidation:
    """Arrays have a row for each pair.

    Attributes:
        template: A mixture that lacks only its members.
        context: Its baseline is from fits that left each pair out.
        values, y: The targets, and the same as networks see them.
        after_a_batch: Shows progress.
    """

    template: Mixture
    context: Context
    values: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    folds: Sequence[Fold]
    after_a_batch: Callable[[], None]

    def left_out_of(self, fold: int) -> np.ndarray:
        """The pairs that are scored in that fold. Of very many, they are an even sample."""
        rows = self.folds[fold].held
        return rows[:: 1 + (len(rows) - 1) * len(self.folds) // MAX_LEFT_OUT]

    @property
    def left_out(self) -> np.ndarray:
        """Those of all folds, in the order of a trial's scores."""
        return np.concatenate([self.left_out_of(fold) for fold in range(len(self.folds))])

    def is_complete(self, trial: Trial) -> bool:
        return len(trial.members) == len(self.folds)

    def extended(self, trial: Trial, member: Member) -> Trial:
        """The trial with its member of the next fold."""
        longer = trial._replace(members=(*trial.members, member))
        new_scores = self._scores(self._batches_of_fold(Blend([longer]), len(trial.members)))
        return longer._replace(scores=np.r_[trial.scores, new_scores])

    def scores(self, blend: Blend) -> np.ndarray:
        return self._scores(self.batches(blend))

    def marginals(self, blend: Blend) -> Iterator[tuple[np.ndarray, Marginals]]:
        for batch in self.batches(blend):
            yield batch.rows, Marginals(batch.emissions(), self.template.y, self.template.links)

    def batches(self, blend: Blend) -> Iterator[Batch]:
        """The blend at the pairs that it left out, in the folds that all its trials have."""
        for fold in range(min(len(trial.members) for trial in blend.trials)):
            yield from self._batches_of_fold(blend, fold)

    def _batches_of_fold(self, blend: Blend, fold: int) -> Iterator[Batch]:
        members = tuple(trial.members[fold] for trial in blend.trials)
        stretch = self.template.stretch if blend.stretch is None else blend.stretch
        mixture = dataclasses.replace(self.template, members=members, shares=blend.shares, stretch=stretch)
        context = self.context._replace(baseline=blend.trials[0].baseline or self.context.baseline)
        left_out = self.left_out_of(fold)
        draws = SCORING_DRAWS if any(member.has_latent for member in members) else DRAWS_A_CALL
        count = 1 + len(left_out) * draws * len(stretch) // VALUES_AT_ONCE
        for rows in np.array_split(left_out, min(len(left_out), count)):
            yield Batch(mixture, rows, context.take(rows), DRAWS, seed=0)
            self.after_a_batch()

    def _scores(self, batches: Iterator[Batch]) -> np.ndarray:
        """A target's blanks in the pairs are blanks that the encoders were trained with."""
        scores = []
        for batch in batches:
            within_tails = self.template.y.log_density_in_tails(self.values[batch.rows])
            scores.append(batch.log_prob(self.y[batch.rows], SCORING_DRAWS, complete=True) + within_tails)
        return np.concatenate(scores)

    def choose_shares(self, trials: Sequence[Trial]) -> np.ndarray:
        """Each trial's share. One that lacks some folds gets none."""
        complete = np.array([self.is_complete(trial) for trial in trials])
        found = np.zeros(len(trials))
        found[complete] = self._shares([trial for trial in trials if self.is_complete(trial)])
        return found

    def may_add_to(self, baseline: Trial, trial: Trial) -> bool:
        """Whether a little of the trial may improve the baseline by either score, on the folds that it has."""
        weights = self.weights[self.left_out[: len(trial.scores)]]
        baseline = baseline.on_the_folds_of(trial)
        mixed = special.logsumexp([baseline.scores, trial.scores], 0, b=TRIAL_SHARES[:, None])
        if _may_exceed((mixed - baseline.scores) * weights / weights.mean(), LEAST_GAIN_IN_NATS):
            return True
        products = self._crps_products([baseline, trial])
        if products is None:
            return False
        of_baseline, of_mixture = products[:, 0, 0], products @ TRIAL_SHARES @ TRIAL_SHARES
        return _may_exceed(of_baseline - of_mixture, LEAST_GAIN_IN_CRPS * of_baseline.mean())

    def _shares(self, trials: Sequence[Trial]) -> np.ndarray:
        """The likelihood sees how targets go together, but unlike the CRPS may prize a sharp peak above nearness."""
        by_likelihood = shares.by_likelihood(np.array([trial.scores for trial in trials]), self.weights[self.left_out])
        if len(trials) == 1 or (products := self._crps_products(trials)) is None:
            return by_likelihood
        crps_share = CRPS_SHARE_OF_ONE_TARGET if len(self.template.y.names) == 1 else CRPS_SHARE_OF_SEVERAL
        return shares.pruned(crps_share * shares.by_least_squares(products) + (1 - crps_share) * by_likelihood)

    def _crps_products(self, trials: Sequence[Trial]) -> np.ndarray | None:
        """Of trials with the same folds. None unless there are few targets, and a number among them varies."""
        rows, schema = self.left_out[: len(trials[0].scores)], self.template.y
        varying = [target for target in schema.numeric if np.nanstd(self.values[rows, target]) > 0]
        if not varying or len(schema.names) > MAX_TARGETS_FOR_CRPS:
            return None
        quantiles = np.array([self._even_quantiles(trial)[..., varying] for trial in trials])
        return shares.crps_products(quantiles, self.values[rows][:, varying].astype(np.float64), self.weights[rows])

    def _even_quantiles(self, trial: Trial) -> np.ndarray:
        return np.concatenate([each.quantile(EVEN_LEVELS) for _, each in self.marginals(Blend([trial]))], 1)


def _may_exceed(gains: np.ndarray, least: float) -> bool:
    """One fold has few rows, so their mean gets the benefit of a standard error."""
    return bool(gains.mean() + gains.std() / np.sqrt(len(gains)) > least)
