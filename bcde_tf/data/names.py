"""Matching columns by name."""

import difflib
from collections.abc import Sequence


def find(wanted: Sequence[str], present: Sequence[str], source: object) -> list[str]:
    """Each wanted name as `present` spells it. Letter case and outer spaces count only where they tell names apart."""
    found, exact = [], set(present)
    for name in wanted:
        alike = [name] if name in exact else [each for each in present if _loose(each) == _loose(name)]
        if len(alike) != 1 or (alike[0] != name and alike[0] in wanted):
            close = difflib.get_close_matches(name, [each for each in present if each not in wanted], 1)
            hint = f"is {close[0]!r} meant?" if close else f"it has {some(present, 20)}"
            raise ValueError(f"{source} has no column {name!r}; {hint}")
        found.append(alike[0])
    return found


def _loose(name: str) -> str:
    return name.strip().casefold()


def some(words: Sequence[str], most: int) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def unused(name: str, taken: Sequence[str]) -> str:
    return unused(f"{name}_", taken) if name in taken else name
