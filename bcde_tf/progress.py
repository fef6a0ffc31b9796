"""Showing progress."""

import sys
import time
from collections.abc import Mapping

from tqdm.auto import tqdm

SECONDS_BETWEEN_LINES = 60
SECONDS_FOR_A_PACE = 10
SECONDS_OF_PATIENCE = 3


class Progress:
    """A bar on a terminal or in a notebook. A log gets a line a minute, and one at the end.

    The pace counts from the end of the first steps, since those include compilation.

    Args:
        patient: Show nothing of a job that is over within a few seconds.
    """

    def __init__(
        self, name: str, done: int, total: int, verbose: bool, unit: str = "step", patient: bool = False
    ) -> None:
        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._logging, self._showing = verbose and not interactive, verbose and interactive
        self._name, self._done, self._total, self._unit = name, done, total, unit
        self._delay = SECONDS_OF_PATIENCE * patient
        self._bar = tqdm(bar_format=f"{name}: compiling", leave=False, disable=not self._showing or patient)
        self._first: int | None = None
        self._started = self._last_line = time.monotonic()
        self._between = SECONDS_FOR_A_PACE if patient else SECONDS_BETWEEN_LINES
        self._shown: dict[str, str] = {}
        self._said: list[str] = []

    def advance(self, steps: int) -> None:
        self._done += steps
        self._total = self._bar.total = max(self._total, self._done)
        if self._first is None:
            self._first, self._started = self._done, time.monotonic()
            self._bar.close()
            options = {"initial": self._done, "total": self._total, "smoothing": 0, "delay": self._delay}
            self._bar = tqdm(desc=self._name, unit=self._unit, disable=not self._showing, **options)
            return
        self._bar.update(steps)
        if time.monotonic() - self._last_line > self._between:
            self._line()

    def show(self, logs: Mapping[str, float]) -> None:
        self._shown |= {name: f"{logs[name]:.2f}" for name in ("loss", "val_loss") if name in logs}
        self._bar.set_postfix(self._shown, refresh=False)

    def finish(self) -> None:
        """The job is done, although its total was only an estimate."""
        self._total = self._bar.total = self._done

    def close(self) -> None:
        self._bar.close()
        self._line()

    def _line(self) -> None:
        self._last_line = time.monotonic()
        if not self._logging or self._first is None or self._last_line - self._started < self._delay:
            return
        parts = [
            f"{self._unit} {self._done:,} of {self._total:,}",
            *(f"{name} {value}" for name, value in self._shown.items()),
        ]
        if (elapsed := self._last_line - self._started) > SECONDS_FOR_A_PACE and self._first < self._done < self._total:
            parts.append(
                f"{tqdm.format_interval(elapsed * (self._total - self._done) / (self._done - self._first))} left"
            )
        if parts != self._said:
            print(f"{self._name}: {', '.join(parts)}", file=sys.stderr, flush=True)
        self._said = parts


class Pulse:
    """Shows that a job of unknown length is alive. Called after each piece of work, it says a line now and then."""

    def __init__(self, name: str, pieces: str, verbose: bool) -> None:
        self._name, self._pieces, self._verbose = name, pieces, verbose
        self._done, self._started = 0, time.monotonic()
        self._last_line = self._started

    def __call__(self) -> None:
        self._done += 1
        if self._verbose and (now := time.monotonic()) - self._last_line > SECONDS_FOR_A_PACE:
            self._last_line = now
            tqdm.write(f"{self._name}: {self._done:,} {self._pieces} in {now - self._started:.0f} s", file=sys.stderr)
