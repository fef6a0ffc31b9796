"""Training one BCDE of the estimator on some of the pairs, and several at a time."""

import concurrent.futures
import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras

from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.estimator.plan import Candidate, Plan
from bcde_tf.models.bcde import BCDE
from bcde_tf.predictive import noise as noises
from bcde_tf.predictive.members import Context, Network
from bcde_tf.training.hybrid import HybridTrainer
from bcde_tf.training.interrupts import Interrupt
from bcde_tf.training.progress import Progress

THREADS = 2
HINT_NOISE = 0.05
REPEATS = 4
"""Weighted pairs are resampled to this many times their number."""
PROBED_ROWS = 32


class DataWithBlanks(SemiSupervisedData):
    allows_blanks = True


class Job(NamedTuple):
    """Pairs by their numbers. Where the `held` ones are trained on too, they choose no weights."""

    candidate: Candidate
    train: np.ndarray
    held: np.ndarray


class Trained(NamedTuple):
    network: Network
    best_epoch: int


@dataclasses.dataclass
class Workshop:
    """A small step keeps only one core busy, so two BCDEs train in two threads.

    Attributes:
        pairs, unpaired_x: Their contexts.
        y, latents: The pairs' targets as networks see them, and their latents.
        unpaired_y: As an unguided BCDE sees it.
    """

    plan: Plan
    pairs: Context
    y: np.ndarray
    latents: np.ndarray
    weights: np.ndarray
    unpaired_x: Context
    unpaired_y: np.ndarray
    seed: int
    directory: Path | None
    verbose: bool

    @contextlib.contextmanager
    def opened(self, steps: int) -> Iterator[None]:
        """`steps` is an estimate for the progress bar."""
        self._lock, self._failed, self._jobs = threading.Lock(), False, 0
        # A `tf.device` scope belongs to one thread, and a new tensor shows what it asks for.
        self._device = tf.identity(0.0).device
        self.progress = Progress("fitting", 0, steps, self.verbose)
        with contextlib.closing(self.progress), Interrupt() as self._interrupt:
            yield
            self.progress.finish()

    def train(self, jobs: Sequence[Job]) -> list[Trained]:
        with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
            futures = [pool.submit(self._train, job, self._jobs + i) for i, job in enumerate(jobs)]
        self._jobs += len(jobs)
        if self._interrupt.requested:
            self._interrupt.deliver(self._interrupt.requested)
        for future in futures:
            if error := future.exception():
                raise error
        return [found for future in futures if (found := future.result())]

    def _train(self, job: Job, number: int) -> Trained | None:
        if not self.advance(0):
            return None
        options, seed = self.plan.options(job.candidate), (self.seed * 1000 + number) % 2**32
        directory = self.directory and self.directory / f"network-{number}"
        try:
            with tf.device(self._device):
                with self._lock:
                    data = self._data(job)
                    model = BCDE.for_data(data, **self.plan.model, whiten=options.pop("whiten"), seed=seed)
                    options = self.plan.training | options
                    options["warmup_steps"] = options["epochs"] * options["steps_per_epoch"] // 20
                    options["pair_weight"] *= len(job.train) / len(data.x) if data.has_unpaired else 1
                    if np.isin(job.held, job.train).any():
                        options["validate_every"] = options["epochs"]
                    trainer = HybridTrainer(model, data, **options, seed=seed, directory=directory, verbose=False)
                history = trainer.fit([_Watcher(self)])
        except BaseException:
            self._failed = True
            raise
        return Trained(Network(model, job.candidate.guided), history.best_epoch)

    def _data(self, job: Job) -> SemiSupervisedData:
        """Where a BCDE may not see unpaired rows, the pairs' own halves stand in, which keeps the compiled step."""
        guided, size = job.candidate.guided, self.pairs.x.shape[1] + self.plan.hints
        x, y = Network.inputs(self.pairs, guided, size), Network.targets(self.pairs, guided, self.y, self.latents)
        train, held = self._resampled(job.train, REPEATS), self._resampled(job.held[:: 1 + len(job.held) // 2000], 1)
        unpaired = [Network.inputs(self.unpaired_x, guided, size), self.unpaired_y]
        if guided and self.plan.hints:
            # Without this, a hint that hardly varies would be standardised into the number of its fold.
            for rows in (x, unpaired[0]):
                hints = rows[:, -self.plan.hints :]
                hints += np.random.default_rng(0).normal(0, HINT_NOISE, hints.shape)
        for i, own in enumerate((x, y)):
            if not job.candidate.unpaired or (guided and own is y):
                unpaired[i] = own[job.train[: len(unpaired[i])]]
        # A batch needs two rows.
        x_unlabeled, y_unlabeled = (rows.repeat(2, 0) if len(rows) == 1 else rows for rows in unpaired)
        pools: dict[str, Any] = {"x_unlabeled": x_unlabeled, "y_unlabeled": y_unlabeled, "keep_wild": True}
        return DataWithBlanks(x[train], y[train], **pools, validation=(x[held], y[held]))

    def _resampled(self, rows: np.ndarray, times: int) -> np.ndarray:
        """Each row as often as its weight says, by systematic resampling."""
        if np.ptp(weights := self.weights[rows]) == 0:
            return rows
        count = times * len(rows)
        return rows[np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(count) + 0.5) / count)]

    def oriented(self, network: Network) -> Network:
        """The network with the axes of its noise, from a regression of its means on the noise at some pairs."""
        context = self.pairs.take(np.linspace(0, len(self.y) - 1, PROBED_ROWS).astype(int))
        probes = noises.normals(4 * network.decoder.size, network.decoder.size, 0)
        loc, _, log_weight = network.emit(context, probes[:, None], 0).marginals()
        slopes = ((np.exp(log_weight) * loc).sum(2) @ probes).reshape(-1, probes.shape[1])
        return dataclasses.replace(network, axes=np.linalg.eigh(slopes.T @ slopes)[1].T[::-1].copy())

    def advance(self, steps: int) -> bool:
        """Count steps, and say whether to go on."""
        with self._lock:
            if steps:
                self.progress.advance(steps)
        return not (self._interrupt.requested or self._failed)


class _Watcher(tf_keras.callbacks.Callback):
    """Reports a BCDE's steps, with those of a resumed run. Only the main thread hears signals, so it stops it too."""

    def __init__(self, workshop: Workshop) -> None:
        super().__init__()
        self._workshop, self._start, self._done = workshop, 0, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._start = epoch * self.params["steps"]

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._reach(self._start + batch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        if not self.model.stop_training:
            self._reach(self.params["epochs"] * self.params["steps"])

    def _reach(self, step: int) -> None:
        self.model.stop_training = not self._workshop.advance(step - self._done)
        self._done = step
