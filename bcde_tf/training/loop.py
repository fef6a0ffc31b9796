"""The loop over one phase's steps."""

import contextlib
import time
from collections.abc import Callable

import numpy as np

from bcde_tf.progress import Progress
from bcde_tf.training.callbacks import Callbacks
from bcde_tf.training.interrupts import Interrupt
from bcde_tf.training.run import Run
from bcde_tf.training.step import Phase

SECONDS_A_CALL = 2.0
Logs = dict[str, float]


def train(
    phase: Phase,
    run: Run,
    end_epoch: Callable[[int, Logs], Logs],
    listeners: Callbacks,
    interrupt: Interrupt,
    verbose: bool,
) -> None:
    """Take the steps that `run` has not taken yet.

    Args:
        end_epoch: Gets an epoch's number, from 1, and the means of its terms. Returns all that it measured.
    """
    state, count, in_epoch = run.state, 1, False
    step = state.steps.setdefault(phase.name, 0)
    with contextlib.closing(Progress(phase.name, step, phase.steps, verbose)) as progress:
        while step < phase.steps and state.stale != phase.settings.patience and not listeners.want_to_stop:
            epoch, position = divmod(step, phase.steps_per_epoch)
            if not in_epoch:
                listeners.call("on_epoch_begin", epoch, {})
            listeners.call("on_train_batch_begin", position, {})
            started = time.monotonic()
            terms = phase.run(step, min(count, phase.steps_per_epoch - position))
            # Calls are sized by time, which changes no result, so that the loop stays responsive on slow models.
            pace = len(terms) / (time.monotonic() - started + 1e-6)
            count = int(np.clip(SECONDS_A_CALL * pace, 1, phase.capacity))
            step = state.steps[phase.name] = step + len(terms)
            position += len(terms)
            sums = np.cumsum([state.sums, *terms] if state.sums else terms, 0)[-1]
            logs = dict(zip(phase.objective.term_names, (sums / position).tolist(), strict=True))
            in_epoch = position < phase.steps_per_epoch
            state.sums = sums.tolist() if in_epoch else []
            listeners.call("on_train_batch_end", position - 1, dict(logs))
            if not in_epoch:
                logs = end_epoch(epoch + 1, logs)
                listeners.end_epoch(epoch, logs)
            progress.show(logs)
            progress.advance(len(terms))
            if stopping := interrupt.requested:
                run.save()
                interrupt.deliver(stopping)
            elif run.save_is_due:
                run.save()
