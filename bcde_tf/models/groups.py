"""The columns of x or y, grouped by their likelihood."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bcde_tf.models.likelihoods import Likelihood, as_likelihood

Likelihoods = Likelihood | tuple[Likelihood, ...]
"""One likelihood for all columns, or one for each value of a flattened example."""
LikelihoodsLike = str | Likelihood | Sequence[str | Likelihood]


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
