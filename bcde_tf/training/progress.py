"""Showing progress."""

import sys
import time
from collections.abc import Mapping

from tqdm.auto import tqdm

SECONDS_BETWEEN_LINES = 60


class Progress:
    """A bar on a terminal or in a notebook. A log gets a line a minute, and one at the end."""

    def __init__(self, name: str, done: int, total: int, verbose: bool) -> None:
        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(desc=name, initial=done, total=total, unit="step", disable=not (verbose and interactive))
        self._logging = verbose and not interactive
        self._name, self._first, self._done, self._total = name, done, done, total
        self._started = self._last_line = time.monotonic()
        self._shown: dict[str, str] = {}

    def advance(self, steps: int) -> None:
        self._done += steps
        self._bar.update(steps)
        if time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._line()

    def show(self, logs: Mapping[str, float]) -> None:
        self._shown |= {name: f"{logs[name]:.2f}" for name in ("loss", "val_loss") if name in logs}
        self._bar.set_postfix(self._shown, refresh=False)

    def close(self) -> None:
        self._bar.close()
        self._line()

    def _line(self) -> None:
        self._last_line = time.monotonic()
        if self._logging and self._done > self._first:
            left = (self._last_line - self._started) * (self._total - self._done) / (self._done - self._first)
            losses = "".join(f", {name} {value}" for name, value in self._shown.items())
            line = f"{self._name}: step {self._done:,} of {self._total:,}{losses}, {tqdm.format_interval(left)} left"
            print(line, file=sys.stderr, flush=True)
