"""Keras callbacks on a loop that is not `Model.fit`, and that may be resumed."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tf_keras import callbacks

from bcde_tf.models.contract import Trainable
from bcde_tf.training.settings import Settings


class Callbacks:
    """The batch hooks run once for each compiled call, as under Keras's `steps_per_execution`."""

    def __init__(self, listeners: Sequence[callbacks.Callback], model: Trainable, settings: Settings) -> None:
        self._listeners, self._model = tf.nest.flatten(listeners), model
        self._logged: dict[callbacks.CSVLogger, int] = {}
        for listener in self._listeners:
            if problem := _problem(listener):
                raise ValueError(f"{type(listener).__name__} {problem}")
        model.stop_training = False
        self.call("set_model", model)
        self.call("set_params", {"epochs": settings.epochs, "steps": settings.steps_per_epoch, "verbose": 0})

    @property
    def want_to_stop(self) -> bool:
        return self._model.stop_training

    def call(self, hook: str, *arguments: Any) -> None:
        for listener in self._listeners:
            getattr(listener, hook)(*arguments)

    def begin_training(self, names: Sequence[str], curves: Mapping[str, Sequence[float]], resumed: bool) -> None:
        """Bring the callbacks that keep count of past epochs to where an undisturbed run would have them.

        Args:
            names: All that an epoch may log.
            resumed: Whether `curves`, the history so far, comes from a checkpoint.
        """
        epochs = zip(*curves.values(), strict=True)
        past = [{name: v for name, v in zip(curves, row, strict=True) if not math.isnan(v)} for row in epochs]
        self.call("on_train_begin", {})
        for listener in self._listeners:
            if isinstance(listener, callbacks.CSVLogger):
                self._start_log(listener, names, resumed or bool(past))
            if isinstance(listener, callbacks.ModelCheckpoint) and listener.save_best_only:
                for value in (logs[listener.monitor] for logs in past if listener.monitor in logs):
                    listener.best = value if listener.monitor_op(value, listener.best) else listener.best
            if isinstance(listener, callbacks.CSVLogger) or (resumed and isinstance(listener, callbacks.EarlyStopping)):
                for epoch, logs in enumerate(past):
                    self._tell(listener, epoch, logs)

    def _start_log(self, logger: callbacks.CSVLogger, names: Sequence[str], continued: bool) -> None:
        """Keras takes the columns from the first epoch that it sees, and knows nothing of the rows that are there."""
        logger.keys = sorted(names)
        if logger.append and not logger.append_header:
            header, *rows = csv.reader(Path(logger.filename).read_text("utf-8").splitlines(), delimiter=logger.sep)
            logger.keys = header[1:]
            self._logged[logger] = int(rows[-1][0]) if continued and rows and rows[-1][0].isdigit() else -1

    def end_epoch(self, epoch: int, logs: dict[str, float]) -> None:
        for listener in self._listeners:
            if isinstance(listener, callbacks.CSVLogger) and listener.writer is None and listener.append_header:
                # Other callbacks may have added to the logs.
                listener.keys = sorted({*listener.keys, *logs})
            self._tell(listener, epoch, logs)

    def _tell(self, listener: callbacks.Callback, epoch: int, logs: dict[str, float]) -> None:
        needs_validation = getattr(listener, "monitor", None) == "val_loss"
        if isinstance(listener, callbacks.ModelCheckpoint):
            needs_validation = (needs_validation and listener.save_best_only) or "{val_loss" in listener.filepath
        if ("val_loss" in logs or not needs_validation) and epoch > self._logged.get(listener, -1):
            listener.on_epoch_end(epoch, logs)

    def end_training(self, logs: dict[str, float]) -> None:
        for listener in self._listeners:
            if isinstance(listener, callbacks.EarlyStopping):
                # It would put back the best of the epochs that it saw. The run has chosen among them all.
                listener.best_weights = None
            listener.on_train_end(logs)


def _problem(listener: object) -> str | None:
    """Why a callback cannot work here."""
    if not isinstance(listener, callbacks.Callback):
        return "is not a callback of tf_keras (tf.keras is Keras 3): use tf_keras.callbacks"
    if isinstance(listener, callbacks.LearningRateScheduler | callbacks.ReduceLROnPlateau):
        return "cannot set the rate: pass a LearningRateSchedule as learning_rate"
    if isinstance(listener, callbacks.BackupAndRestore):
        return "cannot restore a trainer: give the trainer a directory"
    if isinstance(listener, callbacks.TensorBoard) and (
        listener.write_steps_per_second or listener.update_freq != "epoch"
    ):
        return "needs Keras's own step counter for write_steps_per_second and update_freq: leave those out"
    if not isinstance(listener, callbacks.ModelCheckpoint):
        return None
    if listener.save_weights_only and listener.filepath.endswith(".keras"):
        return "with save_weights_only needs a path that ends in .weights.h5"
    if not listener.save_weights_only and not listener.filepath.endswith(".keras"):
        return "needs a path that ends in .keras, or save_weights_only"
    watches = (listener.save_best_only and listener.monitor.startswith("val_")) or "{val_" in listener.filepath
    if listener.save_freq != "epoch" and watches:
        return "has no validation loss within an epoch: leave save_freq out"
    return None
