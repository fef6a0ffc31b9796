"""Keras callbacks on a loop that is not `Model.fit`."""

from collections.abc import Sequence

import tf_keras
from tf_keras import callbacks

from bcde_tf.training.settings import Settings


class Callbacks(callbacks.CallbackList):
    """The batch hooks run once for each compiled call, as under Keras's `steps_per_execution`."""

    def __init__(self, listeners: Sequence[callbacks.Callback], model: tf_keras.Model, settings: Settings) -> None:
        for listener in listeners:
            name = type(listener).__name__
            if not isinstance(listener, callbacks.Callback):
                raise ValueError(f"{name} is not a callback of tf_keras (tf.keras is Keras 3): use tf_keras.callbacks")
            if isinstance(listener, callbacks.LearningRateScheduler | callbacks.ReduceLROnPlateau):
                raise ValueError(f"{name} cannot set the rate: use learning_rate, warmup_steps and decay_fraction")
        model.stop_training = False
        super().__init__(listeners, model=model, epochs=settings.epochs, steps=settings.steps_per_epoch, verbose=0)
        self._check_timing = False

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        for listener in self.callbacks:
            # One that watches the validation loss would warn at every epoch without it.
            if getattr(listener, "monitor", None) != "val_loss" or "val_loss" in logs:
                listener.on_epoch_end(epoch, logs)
