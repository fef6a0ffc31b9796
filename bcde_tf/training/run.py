"""A run's state: how far it is, its checkpoint, and the one choice of the weights that it leaves."""

import copy
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from bcde_tf.training.checkpoints import RunDirectory
from bcde_tf.training.history import History, append_epoch
from bcde_tf.training.step import Phase

Snapshot = dict[str, np.ndarray]


@dataclasses.dataclass
class State:
    """Where a run stands.

    Attributes:
        steps: Steps taken, by phase.
        sums: Each term's sum over the steps of the current epoch.
        stale: Validations since the best one.
        origin: A summary of the weights that the model came with. Checkpoints of format 1 have none.
    """

    steps: dict[str, int] = dataclasses.field(default_factory=dict)
    sums: list[float] = dataclasses.field(default_factory=list)
    stale: int = 0
    origin: list[float] | None = None
    history: History = dataclasses.field(default_factory=History)


class Run:
    """Training goes on from the latest weights. Between calls of `fit`, the models hold the best ones.

    Args:
        checkpoint_seconds: Time between checkpoints.
    """

    def __init__(self, phases: Sequence[Phase], checkpoint_seconds: float) -> None:
        self.state = State()
        self._weights = {name: v for phase in phases for name, v in phase.objective.all_weights().items()}
        self._moments = {f"{phase.name}/{name}": v for phase in phases for name, v in phase.optimizer.state.items()}
        trainable = phases[-1].objective.models["bcde"].trainable_weights()
        self._users_trainable = {f"bcde/{name}" for name in trainable if "/body_" in name}
        self._checkpoint_seconds = checkpoint_seconds
        self._best: Snapshot = {}
        self._latest: Snapshot = {}

    def begin(self, directory: RunDirectory | None, start: Callable[[], None], same_model: bool) -> bool:
        """Go on from an earlier call or from the checkpoint, and say if the latter. A new run calls `start` first.

        Args:
            same_model: Whether this very model was trained in `directory` before, whatever its weights are now.
        """
        resumed, given = False, _snapshot(self._weights)
        self._directory = directory
        self._clock = self._saved_at = time.monotonic()
        if directory and (stored := directory.load()):
            progress, arrays = stored
            state, resumed = State(history=History(**progress.pop("history")), **progress), not self.state.steps
            best = {name.removeprefix("best/"): a for name, a in arrays.items() if name.startswith("best/")}
            if state.origin and not same_model:
                self._check_origin(directory, given, [state.origin, _summary(arrays), _summary(arrays | best)])
            self.state, self._best = state, best
            for name, variable in (self._weights | self._moments).items():
                variable.assign(arrays[name])
        else:
            if self.state.steps:
                self._assign(self._latest)
            else:
                self.state.origin = _summary(given)
                start()
            self.save()
        self._latest = _snapshot(self._weights)
        return resumed

    def _check_origin(self, directory: RunDirectory, given: Snapshot, own: list[list[float]]) -> None:
        """Refuse weights that are none of the run's `own`.

        Keras draws those of a user's functional model anew in each process, so they alone do not make another run.
        """
        agreeing = [np.isclose(_summary(given), each, 1e-5, 1e-6) for each in own]
        if any(each.all() for each in agreeing):
            return
        may_differ = np.repeat([name in self._users_trainable for name in _summarised(given)], 2)
        if not any((each | may_differ).all() for each in agreeing):
            raise ValueError(f"{directory.path} holds another run: it began with other weights. Use a new directory")
        logging.getLogger("bcde_tf").warning(
            "Resuming the run in %s, whose own networks began with other weights than these. "
            "To start from these, use a new directory",
            directory.path,
        )

    def record(self, logs: Mapping[str, float], *, competes: bool) -> None:
        """Add an epoch of the last phase to the history.

        Args:
            competes: Whether it was validated on schedule. A last epoch that is off the schedule competes only in
                `finish`, so a run that is later extended chooses among the same epochs as one that was always long.
        """
        history = self.state.history
        append_epoch(history.history, logs)
        if competes:
            self.state.stale += 1
            if logs["val_loss"] < history.best_loss:
                history.best_epoch, history.best_loss, self.state.stale = len(history["loss"]), logs["val_loss"], 0
                self._best = _snapshot(self._weights)

    def finish(self) -> History:
        """Leave the models with the weights that were best on validation, and say which those are."""
        self.save()
        self._latest = _snapshot(self._weights)
        history = copy.deepcopy(self.state.history)
        last = history.history.get("val_loss", [math.nan])
        if last[-1] < history.best_loss and not self.state.sums:
            history.best_epoch, history.best_loss = len(last), last[-1]
        else:
            self._assign(self._best)
        return history

    def abandon(self) -> None:
        """After a step that was not finite, leave the models with the best weights that are."""
        self._assign(self._latest | self._best)

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._checkpoint_seconds

    def save(self) -> None:
        now = time.monotonic()
        self.state.history.seconds += now - self._clock
        self._clock = now
        if self._directory:
            best = {f"best/{name}": array for name, array in self._best.items()}
            self._directory.save(dataclasses.asdict(self.state), _snapshot(self._weights | self._moments) | best)
        self._saved_at = time.monotonic()

    def _assign(self, snapshot: Snapshot) -> None:
        for name, array in snapshot.items():
            self._weights[name].assign(array)


def _summarised(weights: Snapshot) -> list[str]:
    return [name for name in sorted(weights) if name.startswith("bcde/")]


def _summary(weights: Snapshot) -> list[float]:
    """Two means for each array of the conditional model. Unlike a hash, they survive another device's rounding."""
    arrays = [np.ravel(weights[name]) for name in _summarised(weights)]
    return [float(part.mean(dtype=np.float64)) for array in arrays for part in (abs(array), array[::2])]


def _snapshot(variables: Mapping[str, tf.Variable]) -> Snapshot:
    return {name: variable.numpy() for name, variable in variables.items()}
