"""What all trainers share: checking a model against its data, and `fit`."""

import abc
import contextlib
import functools
import math
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras import callbacks as keras_callbacks

from bcde_tf import checks, files
from bcde_tf.data.arrays.container import HOW_TO_MAKE_ONE, Pairs, SemiSupervisedData
from bcde_tf.models import photos
from bcde_tf.models.conditional import ConditionalModel
from bcde_tf.models.contract import Trainable
from bcde_tf.training import loop
from bcde_tf.training.augmentation import Augment, probe
from bcde_tf.training.batches import Pool, draw_batches
from bcde_tf.training.callbacks import Callbacks
from bcde_tf.training.checkpoints import RunDirectory, describe_model, describe_settings
from bcde_tf.training.history import History, append_epoch
from bcde_tf.training.interrupts import Interrupt
from bcde_tf.training.objective import Objective
from bcde_tf.training.run import Run
from bcde_tf.training.settings import Settings, choose_preset
from bcde_tf.training.step import Phase

_trained_in: weakref.WeakKeyDictionary[Trainable, set[Path | None]] = weakref.WeakKeyDictionary()


class Trainer(abc.ABC):
    """Runs a subclass's phases, validates, checkpoints and resumes.

    Args:
        rows: The size of the training set that an epoch passes over.
        preset: The name of the `Preset` that fills in the settings left out. By default "paper" if `epochs` is given,
            and otherwise "automatic".
        directory: Where to checkpoint. A run that is there already is resumed.
        checkpoint_seconds: Time between checkpoints.
        verbose: Whether to show progress.
        augment: A function of a training batch and a seed that returns the batch.
        **settings: Any field of `Settings`.
    """

    def __init__(
        self,
        model: ConditionalModel,
        data: SemiSupervisedData,
        *,
        rows: int,
        preset: str | None = None,
        directory: files.PathLike | None = None,
        checkpoint_seconds: float = 120,
        verbose: bool = True,
        augment: Augment | None = None,
        **settings: Any,
    ) -> None:
        parts = model.parts
        settings = {name: value for name, value in settings.items() if value is not None}
        if parts.y.continuous.any() and parts.only_mlps:
            # Batch statistics jitter by a tenth of each feature's spread, which blurs a sharp density.
            settings.setdefault("frozen_norm_fraction", 1.0)
        settings = photos.trainer_defaults(data) | settings
        if not parts.suits_xla:
            settings.setdefault("jit_compile", False)
        self._preset = choose_preset(preset, settings)
        self.settings = Settings.resolve(
            settings, self._preset, rows=rows, pairs=len(data.x), validation_pairs=len(data.validation[0])
        )
        if self.settings.curve_every and data.test:
            parts.x.check("test x", data.test[0])
            parts.y.check("test y", data.test[1])
        self.model, self.data, self._augment = model, data, augment
        self._directory, self._verbose = directory, verbose
        self._checkpoint_seconds = checks.real("checkpoint_seconds", checkpoint_seconds)
        self.phases: list[Phase] = []
        self._augment_summary: list[str] = []

    def _add_phase(
        self, name: str, objective: Objective, pools: Mapping[str, Pool], settings: Settings, epochs: int, steps: int
    ) -> None:
        if self._augment is not None:
            batch = {part: rows[0] for part, rows in draw_batches(pools, settings.batch_size, 0, [0]).items()}
            self._augment_summary += probe(self._augment, batch, self.model.parts)
        self.phases.append(Phase(name, objective, pools, settings, epochs, steps, self._augment))

    @abc.abstractmethod
    def _identity(self) -> dict[str, Any]:
        """The subclass's own settings."""

    def _start(self) -> None:
        """Adjust the starting weights of a new run."""
        if not self.settings.start_biases:
            return
        models = [parts for phase in self.phases for parts in phase.objective.models.values()]
        for side, space in self.model.parts.spaces.items():
            if decoders := [decoder for parts in models for decoder in parts.decoders(space)]:
                biases = space.starting_biases(self.data.training_rows(side))
                for decoder in decoders:
                    decoder.head.start_biases(biases)

    @functools.cached_property
    def _run(self) -> Run:
        return Run(self.phases, self._checkpoint_seconds)

    def fit(self, callbacks: Sequence[keras_callbacks.Callback] | None = None) -> History:
        """Train, and leave the models with the weights that were best on validation.

        Args:
            callbacks: `tf_keras` callbacks. They do not see pre-training.

        Raises:
            FloatingPointError: The loss or its gradient is not finite. The last checkpoint stays as it was.
        """
        check_one_replica(self.model)
        model: Trainable = self.model
        listeners, run, directory = Callbacks(callbacks or [], model, self.settings), self._run, None
        if self._directory is not None:
            identity = describe_model(model) | describe_settings(self.settings) | self._identity()
            identity |= {"trainer": type(self).__name__, "data": self.data.fingerprint()}
            identity["augment"] = self._augment_summary or None
            directory = RunDirectory(self._directory, identity, self.settings.extendable)
        with directory.locked() if directory else contextlib.nullcontext(), Interrupt() as interrupt:
            place, places = directory.path.resolve() if directory else None, _trained_in.setdefault(model, set())
            resumed = run.begin(directory, self._start, place in places)
            places.add(place)
            try:
                for phase in self.phases[:-1]:
                    nobody = Callbacks([], model, self.settings)
                    loop.train(phase, run, self._end_pretraining_epoch, nobody, interrupt, self._verbose)
                listeners.begin_training(self._logged_names(), run.state.history.history, resumed)
                loop.train(self.phases[-1], run, self._end_epoch, listeners, interrupt, self._verbose)
            except FloatingPointError:
                run.abandon()
                raise
            history = run.finish()
            listeners.end_training({name: values[-1] for name, values in history.history.items()})
        return history

    def _logged_names(self) -> list[str]:
        curves = ["val_loss_1", "test_loss_1"][: 1 + bool(self.data.test)] if self.settings.curve_every else []
        return [*self.phases[-1].objective.term_names, "val_loss", *curves]

    def _end_pretraining_epoch(self, epoch: int, logs: loop.Logs) -> loop.Logs:
        append_epoch(self._run.state.history.pretraining, logs)
        return logs

    def _end_epoch(self, epoch: int, logs: loop.Logs) -> loop.Logs:
        settings, logs = self.settings, dict(logs)
        on_schedule = epoch % settings.validate_every == 0
        if on_schedule or epoch == settings.epochs:
            logs["val_loss"] = self._loss(self.data.validation, settings.validation_samples)
            if not math.isfinite(logs["val_loss"]):
                step = epoch * settings.steps_per_epoch
                raise FloatingPointError(f"the validation loss is not finite after step {step}")
        if settings.curve_every and epoch % settings.curve_every == 0:
            logs["val_loss_1"] = self._loss(self.data.validation, 1)
            if self.data.test:
                logs["test_loss_1"] = self._loss(self.data.test, 1)
        self._run.record(logs, competes=on_schedule)
        return logs

    def _loss(self, pairs: Pairs, samples: int) -> float:
        try:
            log_probs = self.model.log_prob(
                *pairs, samples, seed=self.settings.seed, jit_compile=self.settings.jit_compile
            )
        except checks.NotFiniteError:
            return math.nan
        return -float(np.mean(log_probs, dtype=np.float64))


def suited_data(model: object, data: object) -> SemiSupervisedData:
    """The data as the model trains on it. Refuses a model and data that do not go together."""
    if not isinstance(model, ConditionalModel) or not isinstance(data, SemiSupervisedData):
        found = f"{type(model).__name__} and {type(data).__name__}"
        raise ValueError(
            f"a trainer takes a model, such as a BCDE, and a SemiSupervisedData, not {found}{HOW_TO_MAKE_ONE}"
        )
    check_one_replica(model)
    data = data.suited(*model.parts.needs)
    for side, space in model.parts.spaces.items():
        for name, array in data.as_given(side).items():
            space.check_support(name, array)
    return data


def check_one_replica(model: ConditionalModel) -> None:
    replicas = max(
        strategy.num_replicas_in_sync for strategy in (tf.distribute.get_strategy(), model.distribute_strategy)
    )
    if replicas > 1:
        raise ValueError(
            f"training runs on one device, and a tf.distribute strategy has {replicas} replicas: "
            "make the model and the trainer, and call fit, outside its scope"
        )
