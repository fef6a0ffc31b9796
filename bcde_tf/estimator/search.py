"""Training BCDEs two at a time, each round starting from the best so far, and weighing them on validation."""

import concurrent.futures
import contextlib
import dataclasses
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tf_keras
from scipy import special

from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.data.problem import DataWithBlanks
from bcde_tf.estimator.linear import Linear
from bcde_tf.estimator.plan import WHITENINGS, Candidate, Plan
from bcde_tf.models.bcde import BCDE
from bcde_tf.training.hybrid import HybridTrainer
from bcde_tf.training.interrupts import Interrupt
from bcde_tf.training.progress import Progress

MIN_SHARE = 0.02
PRIOR_ROWS = 10


class Member(NamedTuple):
    """A trained candidate, with ln p(y | x) of each validation pair."""

    candidate: Candidate
    model: BCDE
    scores: np.ndarray
    best_epoch: int

    @property
    def loss(self) -> float:
        return -float(self.scores.mean())


@dataclasses.dataclass
class Search:
    """A small step keeps only one core busy, so the two members of a round train in two threads.

    Attributes:
        linear, baseline: The linear baseline, and its score of each validation pair.
        real: For each column of y, whether it can be shifted by a regression.
    """

    plan: Plan
    data: SemiSupervisedData
    linear: Linear
    baseline: np.ndarray
    real: np.ndarray
    seed: int
    directory: Path | None
    verbose: bool

    def run(self) -> list[Member]:
        members: list[Member] = []
        self._lock, self._failed = threading.Lock(), False
        self._progress = Progress("fitting", 0, 2 * self.plan.rounds * self.plan.steps, self.verbose)
        with contextlib.closing(self._progress), Interrupt() as self._interrupt:
            for _ in range(self.plan.rounds):
                with concurrent.futures.ThreadPoolExecutor(2) as pool:
                    jobs = [pool.submit(self._train, c, len(members) + i) for i, c in enumerate(self._next(members))]
                if self._interrupt.requested:
                    self._interrupt.deliver(self._interrupt.requested)
                members += [job.result() for job in jobs]
                self._progress.show({"val_loss": min(member.loss for member in members)})
        return members

    def _next(self, members: list[Member]) -> list[Candidate]:
        """Untried neighbours of the best, then the best again. The last round also tries it without unpaired rows."""
        if not members:
            return self.plan.first()
        best = min(members, key=lambda member: member.loss)
        wanted = list(self.plan.neighbours(best.candidate, best.best_epoch))
        lead = best.scores - self.baseline
        if self.real.any() and lead.mean() < lead.std() / np.sqrt(len(lead)):
            wanted.insert(0, Candidate(whitening=len(WHITENINGS) - 1, residual=True))
        tried = [(member.candidate.residual, self.plan.options(member.candidate)) for member in members]
        wanted = [each for each in wanted if (each.residual, self.plan.options(each)) not in tried]
        wanted += [best.candidate] * 2
        if len(members) == 2 * self.plan.rounds - 2 and self.data.has_unpaired:
            wanted[1] = best.candidate._replace(unpaired=False)
        return wanted[:2]

    def _train(self, candidate: Candidate, number: int) -> Member:
        options, seed = self.plan.options(candidate), (self.seed * 1000 + number) % 2**32
        directory = self.directory and self.directory / f"member-{number}"
        try:
            with self._lock:
                data = self._data(candidate)
                model = BCDE.for_data(data, **self.plan.model, whiten=options.pop("whiten"), seed=seed)
                options = self.plan.training | options
                options["warmup_steps"] = options["epochs"] * options["steps_per_epoch"] // 20
                trainer = HybridTrainer(model, data, **options, seed=seed, directory=directory, verbose=False)
            history = trainer.fit([_Watcher(self)])
        except BaseException:
            self._failed = True
            raise
        samples = int(np.clip(100_000 // len(data.validation[0]), 20, 200))
        scores = model.log_prob(*data.validation, samples, seed=seed).astype(np.float64)
        return Member(candidate, model, scores, history.best_epoch)

    def _data(self, candidate: Candidate) -> SemiSupervisedData:
        """Where a member may not see unpaired rows, the pairs' own halves stand in, which keeps the compiled step."""
        data = self.data
        x, y, (held_x, held_y), unpaired = data.x, data.y, data.validation, [data.x_unlabeled, data.y_unlabeled]
        if candidate.residual:
            y, held_y = y - self.linear.offset(x) * self.real, held_y - self.linear.offset(held_x) * self.real
        for i, own in enumerate((x, y)):
            if not candidate.unpaired or (candidate.residual and own is y):
                unpaired[i] = own[: len(unpaired[i])]
        pools: dict[str, Any] = {"x_unlabeled": unpaired[0], "y_unlabeled": unpaired[1]}
        return DataWithBlanks(x, y, **pools, validation=(held_x, held_y), keep_wild=True)

    def advance(self, steps: int) -> bool:
        """Count steps, and say whether to go on."""
        with self._lock:
            self._progress.advance(steps)
        return not (self._interrupt.requested or self._failed)


class _Watcher(tf_keras.callbacks.Callback):
    """Reports a member's steps, with those of a resumed run. Only the main thread hears signals, so it stops it too."""

    def __init__(self, search: Search) -> None:
        super().__init__()
        self._search, self._start, self._done = search, 0, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._start = epoch * self.params["steps"]

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._reach(self._start + batch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        if not self.model.stop_training:
            self._reach(self._search.plan.steps)

    def _reach(self, step: int) -> None:
        self.model.stop_training = not self._search.advance(step - self._done)
        self._done = step


def weigh(members: list[Member]) -> np.ndarray:
    """The shares that make the validation pairs likeliest, by EM, drawn towards equal ones among good members."""
    scores = np.array([member.scores for member in members])
    shares = np.full(len(members), 1 / len(members))
    # A member that is clearly behind the best gets no help from the prior.
    behind = scores[np.argmax(scores.mean(1))] - scores
    plausible = behind.mean(1) <= 3 * behind.std(1) / np.sqrt(behind.shape[1])
    for _ in range(200):
        claims = special.softmax(scores + np.log(shares + 1e-300)[:, None], 0).sum(1)
        shares = (claims + PRIOR_ROWS * plausible / plausible.sum()) / (scores.shape[1] + PRIOR_ROWS)
    shares[shares < min(MIN_SHARE, shares.max())] = 0
    return shares / shares.sum()
