"""A spreadsheet's last row of totals, which is no row of data."""

import contextlib

import numpy as np
import pandas as pd

from bcde_tf.data.tables import cells, numbers

MIN_ROWS = 4
MAX_COLUMNS = 50
"""No more are added up."""
LABEL = r"(?:grand )?(?:totals?|sums?|summe|gesamt|totale|totaal):?"


def ends_in_totals(frame: pd.DataFrame) -> bool:
    """Whether a number in the last row is its column's sum, and either a label or all its other numbers agree."""
    if len(frame) < MIN_ROWS:
        return False
    last = cells.text(frame.iloc[-1].astype(object))
    labelled = cells.matches(last, LABEL).any()
    are_sums = []
    for place in np.flatnonzero(cells.matches(last, numbers.NUMBER))[:MAX_COLUMNS]:
        are_sums.append(_ends_in_its_sum(frame.iloc[:, place]))
        if labelled and are_sums[-1]:
            return True
        if not labelled and not are_sums[-1]:
            return False
    return not labelled and len(are_sums) > 1


def _ends_in_its_sum(column: pd.Series) -> bool:
    with contextlib.suppress(ValueError):
        for values in numbers.read(column).options.values():
            above = np.nan_to_num(values[:-1])
            # The cells may show fewer digits than were added up.
            rounding = 1e-3 * abs(above).mean() * np.sqrt(len(above))
            is_apart = abs(values[-1]) > 10 * rounding and np.count_nonzero(above) >= MIN_ROWS - 1
            if is_apart and abs(above.sum() - values[-1]) <= rounding:
                return True
    return False
