"""Holding Ctrl-C and SIGTERM back until the run can be saved."""

import signal
import threading
from typing import Any, Self

_DEFAULTS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


class Interrupt:
    """Notes the first signal, since it can land between a step and its count. A second acts at once.

    A signal for which the program has a handler of its own is left to that.

    Attributes:
        requested: The number of the signal that waits, or 0.
    """

    def __enter__(self) -> Self:
        self.requested = 0
        main = threading.current_thread() is threading.main_thread()
        self._held = [number for number, default in _DEFAULTS.items() if main and signal.getsignal(number) is default]
        for number in self._held:
            signal.signal(number, self._note)
        return self

    def __exit__(self, *error: object) -> None:
        self._release()
        if self.requested:
            self.deliver(self.requested)

    def deliver(self, number: int) -> None:
        """Let the signal do what it would have done: raise `KeyboardInterrupt`, or end the process."""
        self.requested = 0
        signal.raise_signal(number)
        # The first process of a container is not ended by a signal that it has no handler for.
        raise SystemExit(128 + number)

    def _note(self, number: int, frame: object) -> None:
        self.requested = number
        self._release()

    def _release(self) -> None:
        for number in self._held:
            signal.signal(number, _DEFAULTS[number])
