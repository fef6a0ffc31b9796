"""Likelihoods by name, and the columns of x or y grouped by theirs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bcde_tf.models.likelihoods import Bernoulli, DiscretizedLogistic, Gaussian, Likelihood
from bcde_tf.models.mixtures import WholeNumbers

Likelihoods = Likelihood | tuple[Likelihood, ...]
"""One likelihood for all columns, or one for each value of a flattened example."""
LikelihoodsLike = str | Likelihood | Sequence[str | Likelihood]
_BY_NAME = {
    "bernoulli": Bernoulli(),
    "discretized_logistic": DiscretizedLogistic(),
    "counts": WholeNumbers(1, counts=True),
    "gaussian": Gaussian(),
}


def as_likelihood(name: str, likelihood: str | Likelihood) -> Likelihood:
    if isinstance(likelihood, Likelihood):
        return likelihood
    if not isinstance(likelihood, str) or likelihood not in _BY_NAME:
        raise ValueError(f"{name} must be one of {', '.join(_BY_NAME)} or a Likelihood, not {likelihood!r}")
    return _BY_NAME[likelihood]


def choose_likelihood(arrays: Mapping[str, np.ndarray]) -> str:
    """Name the likelihood that suits every value. Only bytes are pixels: other small whole numbers have no ceiling."""

    def holds(choice: str) -> bool:
        try:
            for name, array in arrays.items():
                _BY_NAME[choice].check(name, array)
        except ValueError:
            return False
        return True

    if holds("bernoulli"):
        return "bernoulli"
    if all(array.dtype == np.uint8 for array in arrays.values()):
        return "discretized_logistic"
    return "counts" if holds("discretized_logistic") else "gaussian"


def as_likelihoods(name: str, given: Any) -> Likelihoods:
    if not isinstance(given, list | tuple):
        return as_likelihood(name, given)
    return tuple(as_likelihood(name, each) for each in given)


class Group(NamedTuple):
    likelihood: Likelihood
    columns: np.ndarray

    @property
    def size(self) -> int:
        return len(self.columns)

    def take(self, array: np.ndarray) -> np.ndarray:
        """The group's columns. A group of them all gets the array itself, which may be too large to copy."""
        size = int(np.prod(array.shape[1:]))
        return array if size == self.size else array.reshape(len(array), size)[:, self.columns]


class Groups:
    """Columns with equal likelihoods are one group, wherever they stand."""

    def __init__(self, name: str, given: Likelihoods, size: int) -> None:
        self.given, self._size = given, size
        if isinstance(given, Likelihood):
            self._groups = [Group(given, np.arange(size))]
            return
        if len(given) != size:
            raise ValueError(f"{name} lists {len(given)} likelihoods for {size} columns")
        first = np.array([given.index(likelihood) for likelihood in given])
        self._groups = [Group(given[column], np.flatnonzero(first == column)) for column in np.unique(first)]

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def mask(self, test: Callable[[Likelihood], bool]) -> np.ndarray:
        """For each column, whether its likelihood passes `test`."""
        passed = np.empty(self._size, bool)
        for group in self:
            passed[group.columns] = test(group.likelihood)
        return passed

    def check(self, name: str, array: np.ndarray) -> None:
        """Raise `ValueError` at a value outside its column's support."""
        for group in self:
            whole = group.size == self._size
            part = name if whole else f"{name}[:, {np.array2string(group.columns, separator=', ', threshold=8)}]"
            group.likelihood.check(part, group.take(array))
