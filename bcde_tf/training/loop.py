"""The training loop that all trainers share."""

import abc
import contextlib
import copy
import dataclasses
import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras import callbacks as keras_callbacks

from bcde_tf import checks, files
from bcde_tf.data.container import Pairs, SemiSupervisedData
from bcde_tf.models.base import ConditionalModel
from bcde_tf.models.networks import Network, named_weights
from bcde_tf.training.callbacks import Callbacks
from bcde_tf.training.checkpoints import RunDirectory, describe_model
from bcde_tf.training.history import History, append_epoch
from bcde_tf.training.phase import Phase
from bcde_tf.training.progress import Progress, deferred_interrupt
from bcde_tf.training.settings import Settings

SECONDS_A_CALL = 2.0


@dataclasses.dataclass
class State:
    """Where a run stands.

    Attributes:
        steps: Steps taken, by phase.
        sums: Each term's sum over the steps of the current epoch.
        stale: Validations since the best one.
    """

    steps: dict[str, int] = dataclasses.field(default_factory=dict)
    sums: list[float] = dataclasses.field(default_factory=list)
    stale: int = 0
    history: History = dataclasses.field(default_factory=History)


class Trainer(abc.ABC):
    """Runs a subclass's phases, validates, checkpoints and resumes.

    Args:
        rows: The size of the training set that an epoch passes over.
        directory: Where to checkpoint. A run that is there already is resumed.
        checkpoint_seconds: Time between checkpoints.
        verbose: Whether to show progress.
        **settings: Any field of `Settings`.
    """

    def __init__(
        self,
        model: ConditionalModel,
        data: SemiSupervisedData,
        *,
        rows: int,
        directory: files.PathLike | None = None,
        checkpoint_seconds: float = 120,
        verbose: bool = True,
        **settings: Any,
    ) -> None:
        for space in (model._x, model._y):
            for name, array in data._given[space.name].items():
                space.check(name, array)
        settings = {name: value for name, value in settings.items() if value is not None}
        if model.y_likelihood.continuous and not model._factory.bodies:
            # Batch statistics jitter by a tenth of each feature's spread, which blurs a sharp density.
            settings.setdefault("frozen_norm_fraction", 1.0)
        if not model._suits_xla():
            settings.setdefault("jit_compile", False)
        self.settings = Settings.resolve(
            settings, rows=rows, pairs=len(data.x), validation_pairs=len(data.validation[0])
        )
        if self.settings.curve_every and data.test:
            model._x.check("test x", data.test[0])
            model._y.check("test y", data.test[1])
        self.model, self.data = model, data
        self._directory, self._verbose = directory, verbose
        self._checkpoint_seconds = checks.real("checkpoint_seconds", checkpoint_seconds)
        self._phases: list[Phase] = []
        self._joint_networks: list[Network] = []
        self._state = State()
        self._best: dict[str, np.ndarray] = {}
        self._latest: dict[str, np.ndarray] = {}

    @abc.abstractmethod
    def _identity(self) -> dict[str, Any]:
        """The subclass's own settings."""

    def _start(self) -> None:
        """Adjust the starting weights of a new run."""
        if not self.settings.start_biases:
            return
        data, model = self.data, self.model
        for space, arrays in ((model._x, [data.x, data.x_unlabeled]), (model._y, [data.y, data.y_unlabeled])):
            networks = [*model._links().values(), *self._joint_networks]
            if decoders := [network for network in networks if network.name.endswith(f"_to_{space.name}")]:
                biases = space.likelihood.starting_biases(arrays, space.shift.numpy(), space.scale.numpy())
                for decoder in decoders:
                    decoder.head.start_biases(biases)

    def fit(self, callbacks: Sequence[keras_callbacks.Callback] | None = None) -> History:
        """Train, and leave the model with the weights that were best on validation.

        Args:
            callbacks: `tf_keras` callbacks. They do not see pre-training.

        Raises:
            FloatingPointError: The loss or its gradient is not finite. The last checkpoint stays as it was.
        """
        listeners = Callbacks(callbacks or [], self.model, self.settings)
        self._store = None
        if self._directory is not None:
            identity = describe_model(self.model) | dataclasses.asdict(self.settings) | self._identity()
            identity |= {"trainer": type(self).__name__, "data": self.data._fingerprint()}
            self._store = RunDirectory(self._directory, identity, self.settings.extendable)
        with self._store.locked() if self._store else contextlib.nullcontext(), deferred_interrupt() as interrupt:
            self._clock = self._saved_at = time.monotonic()
            self._resume()
            self._latest = self._snapshot()
            try:
                for phase in self._phases[:-1]:
                    self._train(phase, Callbacks([], self.model, self.settings), interrupt)
                listeners.on_train_begin()
                self._train(self._phases[-1], listeners, interrupt)
            except FloatingPointError:
                _assign(self._weights(), self._best or self._latest)
                raise
            history = self._finish()
            listeners.on_train_end({name: values[-1] for name, values in history.history.items()})
        return history

    def _train(self, phase: Phase, listeners: Callbacks, interrupt: threading.Event) -> None:
        state, count, in_epoch = self._state, 1, False
        step = state.steps.setdefault(phase.name, 0)
        with contextlib.closing(Progress(phase.name, step, phase.steps, self._verbose)) as progress:
            while step < phase.steps and state.stale != self.settings.patience and not self.model.stop_training:
                epoch, position = divmod(step, phase.steps_per_epoch)
                if not in_epoch:
                    listeners.on_epoch_begin(epoch)
                listeners.on_train_batch_begin(position)
                started = time.monotonic()
                terms = phase.run(step, min(count, phase.steps_per_epoch - position))
                # Calls are sized by time, which changes no result, so that the loop stays responsive on slow models.
                pace = len(terms) / (time.monotonic() - started + 1e-6)
                count = int(np.clip(SECONDS_A_CALL * pace, 1, phase.capacity))
                step = state.steps[phase.name] = step + len(terms)
                position += len(terms)
                sums = np.cumsum([state.sums, *terms] if state.sums else terms, 0)[-1]
                logs = dict(zip(phase.term_names, (sums / position).tolist(), strict=True))
                in_epoch = position < phase.steps_per_epoch
                state.sums = sums.tolist() if in_epoch else []
                listeners.on_train_batch_end(position - 1, logs)
                if not in_epoch:
                    logs = self._end_epoch(phase, epoch + 1, logs)
                    listeners.on_epoch_end(epoch, logs)
                progress.show(logs)
                progress.advance(len(terms))
                if interrupt.is_set() or time.monotonic() - self._saved_at >= self._checkpoint_seconds:
                    self._save()
                if interrupt.is_set():
                    raise KeyboardInterrupt

    def _end_epoch(self, phase: Phase, epoch: int, logs: dict[str, float]) -> dict[str, float]:
        state, settings = self._state, self.settings
        if phase is not self._phases[-1]:
            append_epoch(state.history.pretraining, logs)
            return logs
        logs = dict(logs)
        if epoch % settings.validate_every == 0 or epoch == phase.epochs:
            logs["val_loss"] = self._loss(self.data.validation, settings.validation_samples)
            if not math.isfinite(logs["val_loss"]):
                raise FloatingPointError(f"the validation loss is not finite after step {state.steps[phase.name]}")
        if settings.curve_every and epoch % settings.curve_every == 0:
            logs["val_loss_1"] = self._loss(self.data.validation, 1)
            if self.data.test:
                logs["test_loss_1"] = self._loss(self.data.test, 1)
        append_epoch(state.history.history, logs)
        # A last epoch that is off the schedule competes only in `_finish`, so a run that is later extended
        # chooses among the same epochs as one that was long from the start.
        if epoch % settings.validate_every == 0:
            state.stale += 1
            if logs["val_loss"] < state.history.best_loss:
                state.history.best_epoch, state.history.best_loss, state.stale = epoch, logs["val_loss"], 0
                self._best = self._snapshot()
        return logs

    def _finish(self) -> History:
        self._save()
        self._latest = self._snapshot()
        history = copy.deepcopy(self._state.history)
        last = history.history.get("val_loss", [math.nan])
        if last[-1] < history.best_loss and not self._state.sums:
            history.best_epoch, history.best_loss = len(last), last[-1]
        elif self._best:
            _assign(self._weights(), self._best)
        return history

    def _loss(self, pairs: Pairs, samples: int) -> float:
        log_probs = self.model._sampler(*pairs, samples, self.settings.seed, self.settings.jit_compile)
        return -float(np.mean(log_probs, dtype=np.float64))

    def _weights(self) -> dict[str, tf.Variable]:
        spaces = {f"{s.name}/{n}": getattr(s, n) for s in (self.model._x, self.model._y) for n in ("shift", "scale")}
        return named_weights(list(self.model._links().values())) | spaces

    def _snapshot(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._weights().items()}

    def _variables(self) -> dict[str, tf.Variable]:
        variables = prefixed("bcde", self._weights()) | prefixed("bjde", named_weights(self._joint_networks))
        for phase in self._phases:
            variables |= prefixed(phase.name, phase.optimizer.moments)
        return variables

    def _save(self) -> None:
        now = time.monotonic()
        self._state.history.seconds += now - self._clock
        self._clock = now
        if self._store:
            arrays = {name: variable.numpy() for name, variable in self._variables().items()}
            self._store.save(dataclasses.asdict(self._state), arrays | prefixed("best", self._best))
        self._saved_at = time.monotonic()

    def _resume(self) -> None:
        if self._store and (stored := self._store.load()):
            progress, arrays = stored
            self._state = State(history=History(**progress.pop("history")), **progress)
            self._best = {name.removeprefix("best/"): a for name, a in arrays.items() if name.startswith("best/")}
            _assign(self._variables(), arrays)
            return
        if self._state.steps:
            _assign(self._weights(), self._latest)
        else:
            self._start()
        self._save()


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def _assign(variables: Mapping[str, tf.Variable], values: Mapping[str, np.ndarray]) -> None:
    for name, variable in variables.items():
        variable.assign(values[name])


def check_arguments(model: object, data: object) -> None:
    if not isinstance(model, ConditionalModel) or not isinstance(data, SemiSupervisedData):
        found = f"{type(model).__name__} and {type(data).__name__}"
        raise ValueError(f"a trainer takes a model, such as a BCDE, and a SemiSupervisedData, not {found}")
