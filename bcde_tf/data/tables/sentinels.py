"""Codes that stand for a blank, such as -9999. A sentinel is one value, far from the rest, in any share of the rows."""

import re

import numpy as np

from bcde_tf.data.arrays.wild import WILD_JUMP, WILD_SPANS
from bcde_tf.data.tables.limits import MIN_ROWS_A_STORED_VALUE

MAX_CODES = 3
"""At each end of a column."""
ENDS_OF_TYPES = 2**15 - 1, -(2**15), 2**16 - 1, 2**31 - 1, -(2**31), 2**32 - 1
MANY_VALUES = 20
"""Among fewer, a far value that repeats is one more dose or size."""
FILL_VALUE_SPANS = 1e12
"""No measurement is this far from the rest. The fill values of scientific formats, such as 9.97e36, are."""


def find(values: np.ndarray) -> tuple[float, ...]:
    """Those of a column. A 0 is never one."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    places = np.arange(len(distinct))
    at_an_end = (places < MAX_CODES) | (places >= len(distinct) - MAX_CODES)
    suspect = np.zeros(len(distinct), bool)
    for place in np.flatnonzero(at_an_end & (distinct != 0)):
        repeats = counts[place] >= MIN_ROWS_A_STORED_VALUE and len(distinct) > MANY_VALUES
        suspect[place] = repeats or _looks_like_a_code(distinct[place]) or _is_a_fill_value(distinct[place], distinct)
    # A suspect that is near the rest joins it, and may bring the next one near.
    while suspect.any() and len(rest := distinct[~suspect]) > 1:
        near = [place for place in np.flatnonzero(suspect) if not _is_far(distinct[place], rest)]
        if not near:
            return tuple(distinct[suspect].tolist())
        suspect[near] = False
    return ()


def _digits(value: float) -> str:
    """As float32 shows them, since -999.9 may have been stored as one."""
    return f"{abs(value):.6e}".partition("e")[0].replace(".", "").rstrip("0")


def _looks_like_a_code(value: float) -> bool:
    one_digit_again = re.fullmatch(r"99+|(\d)\1{3,}", _digits(value)) and abs(value) > 9 and value % 10
    return bool(one_digit_again) or value in (-1, -9, *ENDS_OF_TYPES)


def _is_a_fill_value(value: float, distinct: np.ndarray) -> bool:
    inner = distinct[MAX_CODES:-MAX_CODES]
    return len(inner) > 1 and abs(value) > FILL_VALUE_SPANS * abs(inner).max()


def _is_far(value: float, rest: np.ndarray) -> bool:
    if value <= -99 and rest[0] >= 0 and re.fullmatch("9+", _digits(value)):
        return True
    low, middle, high = np.quantile(rest, [0.05, 0.5, 0.95])
    nearest = np.clip(value, rest[0], rest[-1])
    beyond_the_spread = abs(value - nearest) > WILD_SPANS * (high - low)
    return bool(beyond_the_spread and abs(value - middle) > WILD_JUMP * abs(nearest - middle))
