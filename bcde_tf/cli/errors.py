"""How our programs end: a line and a status, not a traceback."""

import functools
import sys
import warnings
from collections.abc import Callable


def describe(error: BaseException) -> str:
    text = " ".join(str(error).split()) or type(error).__name__
    return f"out of memory: {text}" if isinstance(error, MemoryError) else text


def run_command(command: Callable[[], int | None]) -> int:
    say = functools.cache(functools.partial(print, file=sys.stderr))  # Each warning once.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            return command() or 0
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes any training.", file=sys.stderr)
        return 130
    except (ValueError, OSError, RuntimeError, FloatingPointError, MemoryError) as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return 1
