"""Training the estimator's BCDEs. A small step keeps only one core busy, so two train at a time, in threads."""

import concurrent.futures
import contextlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras

from bcde_tf.estimator.plan import Plan
from bcde_tf.estimator.training_sets import Job, TrainingSets
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.compiled import in_one_thread
from bcde_tf.models.decoding import Decoder
from bcde_tf.models.member import ModelMember
from bcde_tf.progress import Progress
from bcde_tf.training.hybrid import HybridTrainer
from bcde_tf.training.interrupts import Interrupt

THREADS = 2
WARMUP_SHARE = 20
"""The rate rises over one in this many steps."""
STEPS_WORTH_COMPILING = 8000
"""On a CPU, XLA takes about as long to compile the step as it saves in this many."""


class Trained(NamedTuple):
    member: ModelMember
    best_epoch: int


class TrainingPool:
    """Jobs are numbered in the order in which they come.

    That number decides a job's seed and its checkpoint's folder.
    """

    def __init__(
        self,
        plan: Plan,
        rows: TrainingSets,
        seed: int,
        directory: Path | None,
        progress: Progress,
        interrupt: Interrupt,
        expected_steps: int,
    ) -> None:
        self.plan, self.rows, self.progress = plan, rows, progress
        self._seed, self._directory, self._interrupt = seed, directory, interrupt
        self._lock = threading.Lock()
        self._jobs_so_far = 0
        self._failed = False
        # A `tf.device` scope belongs to one thread, and a new tensor shows what it asks for.
        self._device = tf.identity(0.0).device
        self._compiles = expected_steps > STEPS_WORTH_COMPILING or "CPU" not in self._device

    def train(self, jobs: Sequence[Job]) -> list[Trained]:
        with concurrent.futures.ThreadPoolExecutor(THREADS) as threads:
            futures = [threads.submit(self._train, job, number) for number, job in enumerate(jobs, self._jobs_so_far)]
        self._jobs_so_far += len(jobs)
        if self._interrupt.requested:
            self._interrupt.deliver(self._interrupt.requested)
        # A job is skipped only after another has failed, and that one's result raises its error.
        results = [future.result() for future in futures]
        return [result for result in results if result is not None]

    def advance(self, steps: int) -> None:
        with self._lock:
            self.progress.advance(steps)

    @property
    def should_stop(self) -> bool:
        return bool(self._interrupt.requested) or self._failed

    def _train(self, job: Job, number: int) -> Trained | None:
        if self.should_stop:
            return None
        try:
            with tf.device(self._device), contextlib.nullcontext() if self._compiles else in_one_thread():
                with self._lock:
                    trainer = self._make_trainer(job, number)
                history = trainer.fit([_Watcher(self)])
        except BaseException:
            self._failed = True
            raise
        return Trained(ModelMember(Decoder(trainer.model), job.candidate.residual), history.best_epoch)

    def _make_trainer(self, job: Job, number: int) -> HybridTrainer:
        seed = (self._seed * 1000 + number) % 2**32
        data = self.rows.of(job, self.plan.hints)
        options = self.plan.training | self.plan.options(job.candidate)
        model = BCDE.for_data(data, **self.plan.model, whiten=options.pop("whiten"), seed=seed)
        options["warmup_steps"] = self.plan.steps(job.candidate) // WARMUP_SHARE
        if not self._compiles:
            options["jit_compile"] = False
        if data.has_unpaired:
            # Resampling has repeated the pairs, and must not make them weigh more beside the unpaired rows.
            options["pair_weight"] *= len(job.train) / len(data.x)
        if np.isin(job.held, job.train).any():
            options["validate_every"] = options["epochs"]
        directory = None if self._directory is None else self._directory / f"bcde-{number}"
        return HybridTrainer(model, data, **options, seed=seed, directory=directory, verbose=False)


@contextlib.contextmanager
def open_pool(
    plan: Plan, rows: TrainingSets, seed: int, directory: Path | None, verbose: bool, expected_steps: int
) -> Iterator[TrainingPool]:
    with contextlib.closing(Progress("fitting", 0, expected_steps, verbose)) as progress, Interrupt() as interrupt:
        yield TrainingPool(plan, rows, seed, directory, progress, interrupt, expected_steps)
        progress.finish()


class _Watcher(tf_keras.callbacks.Callback):
    """Reports a BCDE's steps, with those of a resumed run. Only the main thread hears signals, so it stops it too."""

    def __init__(self, pool: TrainingPool) -> None:
        super().__init__()
        self._pool = pool
        self._steps_before_epoch = self._reported = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._steps_before_epoch = epoch * self.params["steps"]

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._report(self._steps_before_epoch + batch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        if not self.model.stop_training:
            self._report(self.params["epochs"] * self.params["steps"])

    def _report(self, step: int) -> None:
        if step > self._reported:
            self._pool.advance(step - self._reported)
        self._reported = step
        self.model.stop_training = self._pool.should_stop
