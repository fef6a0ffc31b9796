"""Keras callbacks on a loop that is not `Model.fit`."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tf_keras import callbacks

from bcde_tf.models.contract import Trainable
from bcde_tf.training.settings import Settings


class Callbacks:
    """The batch hooks run once for each compiled call, as under Keras's `steps_per_execution`."""

    def __init__(self, listeners: Sequence[callbacks.Callback], model: Trainable, settings: Settings) -> None:
        self._listeners, self._model = tf.nest.flatten(listeners), model
        for listener in self._listeners:
            name = type(listener).__name__
            if not isinstance(listener, callbacks.Callback):
                raise ValueError(f"{name} is not a callback of tf_keras (tf.keras is Keras 3): use tf_keras.callbacks")
            if isinstance(listener, callbacks.LearningRateScheduler | callbacks.ReduceLROnPlateau):
                raise ValueError(f"{name} cannot set the rate: pass a LearningRateSchedule as learning_rate")
        model.stop_training = False
        self.call("set_model", model)
        self.call("set_params", {"epochs": settings.epochs, "steps": settings.steps_per_epoch, "verbose": 0})

    @property
    def want_to_stop(self) -> bool:
        return self._model.stop_training

    def call(self, hook: str, *arguments: Any) -> None:
        for listener in self._listeners:
            getattr(listener, hook)(*arguments)

    def end_epoch(self, epoch: int, logs: dict[str, float]) -> None:
        for listener in self._listeners:
            # One that watches the validation loss would warn at every epoch without it.
            if getattr(listener, "monitor", None) != "val_loss" or "val_loss" in logs:
                listener.on_epoch_end(epoch, logs)

    def end_training(self, logs: dict[str, float]) -> None:
        for listener in self._listeners:
            if isinstance(listener, callbacks.EarlyStopping):
                # It would put back the best of the epochs that it saw. The run has chosen among them all.
                listener.best_weights = None
            listener.on_train_end(logs)
