"""Likelihoods by name, and the one that suits a support."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bcde_tf.data import supports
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
COARSE_TO_FINE = "coarse_to_fine"
_COARSE_TO_FINE_BY_SUPPORT: dict[str, Any] = {
    "bit": CoarseToFineBits,
    "byte": CoarseToFineBytes,
    "count": CoarseToFineBytes,
    "real": CoarseToFineReals,
}


def name_that_suits(arrays: Sequence[np.ndarray]) -> str:
    """That of the paper's likelihood, or the nearest to it, for all the values of `arrays`."""
    kind = supports.infer_one(arrays)
    return next(name for name, likelihood in BY_NAME.items() if likelihood.support == kind)


def as_likelihoods(name: str, given: Any, arrays: Sequence[np.ndarray] = ()) -> Likelihoods:
    """From what a user may give. The values in `arrays` decide what "coarse_to_fine" is of."""
    if isinstance(given, list | tuple):
        return tuple(_as_likelihood(name, each) for each in given)
    if isinstance(given, str) and given == COARSE_TO_FINE and arrays:
        likelihood = _COARSE_TO_FINE_BY_SUPPORT[supports.infer_one(arrays)]()
        return likelihood.smaller() if name == "x_likelihood" else likelihood
    return _as_likelihood(name, given)


def _as_likelihood(name: str, given: Any) -> Likelihood:
    if isinstance(given, Likelihood):
        return given
    if isinstance(given, str) and given in BY_NAME:
        return BY_NAME[given]
    if isinstance(given, str) and given == COARSE_TO_FINE:
        raise ValueError(f"{name}={given!r} is for all columns together, and needs the data: give it to for_data")
    raise ValueError(f"{name} must be one of {', '.join(BY_NAME)}, {COARSE_TO_FINE} or a Likelihood, not {given!r}")
