"""How our programs end: a line and a status, not a traceback."""

import sys
from collections.abc import Callable


def describe(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def run_command(command: Callable[[], int | None]) -> int:
    try:
        return command() or 0
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes any training.", file=sys.stderr)
        return 130
    except (ValueError, OSError, RuntimeError, FloatingPointError, MemoryError) as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return 1
