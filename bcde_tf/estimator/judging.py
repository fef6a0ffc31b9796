"""What members say of the pairs that they left out, and the shares and the calibration that follow from it."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bcde_tf.data.arrays.folds import Fold
from bcde_tf.estimator import stacking
from bcde_tf.predictive.guides import Guidance
from bcde_tf.predictive.marginals import Marginals
from bcde_tf.predictive.members import Context, Network, Shape
from bcde_tf.predictive.mixture import Block, Mixture

MAX_HELD = 2000
DRAWS, SCORING_DRAWS = 64, 192
VALUES_AT_ONCE = 2**21
FEW_TARGETS = 5
EVEN_LEVELS = np.arange(1, 32, 2) / 32
WIDTHS = np.geomspace(0.5, 8, 65)
LEVELS = np.array([0.05, 0.1, 0.9, 0.95])
ROWS_TO_NARROW, ROWS_TO_WIDEN, ROWS_TO_DIFFER = 100, 15, 60
"""With this many rows, a width goes halfway from 1 to what they suggest, and a column's halfway from the others'.

Narrowing takes more, since the left-out pairs also chose the members, and so flatter them.
"""


class Trial(NamedTuple):
    """One sort of member.

    Attributes:
        members: One for each of the first folds.
        scores: ln p(y | x) of the pairs that those left out, fold after fold.
        guidance: What its members take for the guide's, if that is not the blend's.
    """

    candidate: Any
    members: tuple[Network | Shape, ...]
    scores: np.ndarray
    guidance: Guidance | None = None

    @property
    def loss(self) -> float:
        return -float(self.scores.mean())


@dataclasses.dataclass(frozen=True)
class Judge:
    """Everything is in the order of the pairs.

    Attributes:
        blank: A mixture that has no members yet.
        context: Its guidance is from fits that left each pair out.
        values, y: The targets, and the same as networks see them.
    """

    blank: Mixture
    context: Context
    values: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    folds: Sequence[Fold]

    def held(self, fold: int) -> np.ndarray:
        rows = self.folds[fold].held
        return rows[:: 1 + (len(rows) - 1) * len(self.folds) // MAX_HELD]

    def rows(self, folds: int) -> np.ndarray:
        return np.concatenate([self.held(fold) for fold in range(folds)])

    def blocks(
        self, trials: Sequence[Trial], shares: Any = (1.0,), widths: np.ndarray | None = None, folds: Any = None
    ) -> Iterator[Block]:
        """The mixture of the trials' members, fold by fold."""
        context = self.context._replace(guidance=trials[0].guidance or self.context.guidance)
        widths = self.blank.widths if widths is None else widths
        for fold in folds or range(min(len(trial.members) for trial in trials)):
            members = tuple(trial.members[fold] for trial in trials)
            mixture = dataclasses.replace(self.blank, members=members, shares=np.array(shares), widths=widths)
            held = self.held(fold)
            parts = 1 + len(held) * SCORING_DRAWS * len(widths) // VALUES_AT_ONCE
            for rows in np.array_split(held, min(len(held), parts)):
                yield Block(mixture, rows, 1, context.take(rows), None, DRAWS, 0)

    def scores(self, blocks: Iterator[Block]) -> np.ndarray:
        """A target's blanks in the pairs are blanks that the encoders were trained with."""
        return np.concatenate([block.log_prob(self.y[block.rows], True, SCORING_DRAWS) for block in blocks])

    def extended(self, trial: Trial, member: Network | Shape) -> Trial:
        """The trial with its member of the next fold."""
        longer = trial._replace(members=(*trial.members, member))
        scores = self.scores(self.blocks([longer], folds=[len(trial.members)]))
        return longer._replace(scores=np.r_[trial.scores, scores])

    def marginals(self, blocks: Iterator[Block]) -> Iterator[tuple[np.ndarray, Marginals]]:
        return ((b.rows, Marginals(b.emissions(), 1, self.blank.y, self.blank.links)) for b in blocks)

    def shares(self, trials: Sequence[Trial]) -> np.ndarray:
        """The likelihood sees how targets go together, but unlike the CRPS may prize a sharp peak above nearness."""
        rows, schema = self.rows(len(self.folds)), self.blank.y
        shares = stacking.by_likelihood(np.array([trial.scores for trial in trials]), self.weights[rows])
        numbers = [i for i in range(len(schema.names)) if schema.block or schema.columns[i].ordered]
        numbers = [i for i in numbers if np.nanstd(self.values[rows, i]) > 0]
        if len(trials) == 1 or not numbers or len(schema.names) > FEW_TARGETS:
            return shares
        found = [[each.quantile(EVEN_LEVELS) for _, each in self.marginals(self.blocks([trial]))] for trial in trials]
        quantiles = np.array([np.concatenate(blocks, 1) for blocks in found])[..., numbers]
        near = stacking.by_crps(quantiles, self.values[rows][:, numbers].astype(np.float64), self.weights[rows])
        say = 0.75 if len(schema.names) == 1 else 0.5
        return stacking.pruned(say * near + (1 - say) * shares)

    def widths(self, trials: Sequence[Trial], shares: np.ndarray) -> np.ndarray:
        """For each column, the width under which the left-out pairs score best."""
        links, losses = self.blank.links, np.zeros((len(WIDTHS), len(self.blank.widths)))
        for block in self.blocks(trials, shares):
            losses += self._losses(block)
        rows = (~np.isnan(self.y) * self.weights[:, None])[self.rows(len(self.folds))].sum(0)
        widths = np.ones(len(rows))
        for among in (links.coarse, ~links.coarse & (links.spread > 0)):
            if among.any():
                own, pooled = (np.log(WIDTHS[each.argmin(0)]) for each in (losses[:, among], losses[:, among].sum(1)))
                count = rows[among]
                logs = pooled + (own - pooled) * count / (count + ROWS_TO_DIFFER * (among.sum() - 1) ** 0.5 + 1e-9)
                count = count * among.sum() ** 0.5
                widths[among] = np.exp(logs * count / (count + np.where(logs < 0, ROWS_TO_NARROW, ROWS_TO_WIDEN)))
        return widths

    def _losses(self, block: Block) -> np.ndarray:
        """For each width and column: a coarse column's log loss, or the pinball loss of another's outer quantiles."""
        links, y = self.blank.links, self.y[block.rows]
        low, high = links.cells(y)
        losses = np.zeros((len(WIDTHS), *y.shape))
        for columns, components in Marginals.of_latents(block.emissions(), links):
            mean, deviation = components.moments()
            if components.logistic:
                ends = [np.nan_to_num(end[:, columns], posinf=1e9, neginf=-1e9).ravel() - mean for end in (low, high)]
                mass = np.array([np.subtract(*(components.cdf(mean + e / w) for e in ends[::-1])) for w in WIDTHS])
                found = -np.log(np.maximum(mass, 1e-5))
            else:
                ends = components.quantile(np.tile(LEVELS[:, None], len(mean))) - mean
                error = links.latent(y)[:, columns].ravel() - mean
                excess = (error - WIDTHS[:, None, None] * ends) / deviation
                found = (excess * (LEVELS[:, None] - (excess < 0))).sum(1)
            losses[:, :, columns] = found.reshape(len(WIDTHS), len(y), -1)
        return self.weights[block.rows] @ np.where(np.isnan(low), 0, losses)
