"""Matching the rows of pandas objects by their index. It imports no pandas, which a user of arrays does not need."""

import sys
from typing import Any


def index_of(*given: Any) -> Any:
    """That of the first frame or series among these, or None."""
    pandas = sys.modules.get("pandas")
    return next((each.index for each in given if pandas and isinstance(each, pandas.DataFrame | pandas.Series)), None)


def aligned(name: str, values: Any, index: Any) -> Any:
    """`values` in the order of `index`, if it has the same labels in another order. Anything else goes by position."""
    own = index_of(values)
    if own is None or index is None or own.equals(index):
        return values
    if len(own) != len(index) or own.nlevels != index.nlevels or not (own.isin(index).all() and index.isin(own).all()):
        return values
    if not own.is_unique:
        raise ValueError(
            f"the index of {name} has the other rows' labels in another order, and some twice, so its rows cannot be "
            "matched: put them in one order, and call reset_index(drop=True) on each"
        )
    return values.iloc[own.get_indexer(index)]
