"""Likelihoods by name, and the one that suits an array's values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bcde_tf.data import supports
from bcde_tf.likelihoods import categorical
from bcde_tf.likelihoods.base import Likelihood
from bcde_tf.likelihoods.bernoulli import Bernoulli
from bcde_tf.likelihoods.coarse_to_fine.bits import CoarseToFineBits
from bcde_tf.likelihoods.coarse_to_fine.numbers import CoarseToFineBytes, CoarseToFineReals
from bcde_tf.likelihoods.gaussian import Gaussian
from bcde_tf.likelihoods.groups import Likelihoods
from bcde_tf.likelihoods.pixels import DiscretizedLogistic
from bcde_tf.likelihoods.whole_numbers import WholeNumbers

LikelihoodsLike = str | Likelihood | Sequence[str | Likelihood]
BY_NAME: dict[str, Likelihood] = {
    "bernoulli": Bernoulli(),
    "discretized_logistic": DiscretizedLogistic(),
    "counts": WholeNumbers(1, counts=True),
    "gaussian": Gaussian(),
}
CATEGORICAL, COARSE_TO_FINE = FROM_THE_DATA = "categorical", "coarse_to_fine"
"""The values decide what these names stand for."""
_COARSE_TO_FINE_BY_SUPPORT: dict[str, Any] = {
    "bit": CoarseToFineBits,
    "byte": CoarseToFineBytes,
    "count": CoarseToFineBytes,
    "real": CoarseToFineReals,
}
ROWS_A_CLASS = 5


def name_that_suits(arrays: Sequence[np.ndarray], large_counts: bool) -> str:
    """For all the values of `arrays`. Without `large_counts`, whole numbers above 255 are taken for real values."""
    kind = supports.infer_one(arrays)
    if kind == "bit" and categorical.is_one_hot(arrays):
        return CATEGORICAL
    if kind == "byte" and arrays[0][0].size == 1:
        # A byte by itself is no pixel. With gaps, or with few rows for each value, later rows would bring new ones.
        distinct = np.unique(np.concatenate([np.unique(array) for array in arrays]))
        has_no_gap = len(distinct) == int(distinct[-1]) - int(distinct[0]) + 1
        return CATEGORICAL if has_no_gap and ROWS_A_CLASS * len(distinct) <= sum(map(len, arrays)) else "counts"
    if kind == "real" and large_counts and set(supports.infer(arrays)) == {"count"}:
        return "counts"
    return next(name for name, likelihood in BY_NAME.items() if likelihood.support == kind)


def as_likelihoods(name: str, given: Any, arrays: Sequence[np.ndarray] = ()) -> Likelihoods:
    """From what a user may give as `name`, for the values in `arrays`."""
    if isinstance(given, list | tuple):
        columns = [i for i, each in enumerate(given) if _is(each, CATEGORICAL)]
        fits = bool(arrays) and len(given) == arrays[0][0].size
        of_columns = categorical.for_columns(name, arrays, columns) if columns and fits else {}
        return tuple(of_columns.get(i) or _as_likelihood(name, each) for i, each in enumerate(given))
    if arrays and _is(given, COARSE_TO_FINE):
        likelihood = _COARSE_TO_FINE_BY_SUPPORT[supports.infer_one(arrays)]()
        return likelihood.smaller() if name == "x_likelihood" else likelihood
    if arrays and _is(given, CATEGORICAL):
        if categorical.is_one_hot(arrays):
            return categorical.OneHot()
        each = as_likelihoods(name, [CATEGORICAL] * arrays[0][0].size, arrays)
        assert isinstance(each, tuple)
        return each[0] if len(set(each)) == 1 else each
    return _as_likelihood(name, given)


def _is(given: Any, name: str) -> bool:
    return isinstance(given, str) and given == name


def _as_likelihood(name: str, given: Any) -> Likelihood:
    if isinstance(given, Likelihood):
        return given
    if isinstance(given, str) and given in BY_NAME:
        return BY_NAME[given]
    if _is(given, COARSE_TO_FINE):
        raise ValueError(f"{name}={given!r} is for all columns together, and needs the data: give it to for_data")
    if _is(given, CATEGORICAL):
        raise ValueError(
            f"{name}={given!r} needs the data: give it to for_data, alone or in a list with one for each column"
        )
    raise ValueError(f"{name} must be one of {', '.join([*BY_NAME, *FROM_THE_DATA])} or a Likelihood, not {given!r}")
