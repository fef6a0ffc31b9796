"""The columns of x or y, grouped by their likelihoods."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from bcde_tf.data.grid import Grid
from bcde_tf.likelihoods.base import Likelihood, Scaling

Likelihoods = Likelihood | tuple[Likelihood, ...]
"""One likelihood for all columns, or one for each value of a flattened example."""


@dataclasses.dataclass(frozen=True)
class Group:
    """A likelihood, the columns that have it, and where those lie."""

    likelihood: Likelihood
    columns: np.ndarray
    grid: Grid

    @property
    def size(self) -> int:
        return len(self.columns)

    @functools.cached_property
    def decoded(self) -> np.ndarray:
        """The places in the group for which a decoder gives outputs, in their order."""
        places = self.likelihood.decoded(self.grid)
        return np.arange(self.size) if places is None else np.asarray(places)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for groups that compute alike, and hashable."""
        return type(self.likelihood), repr(self.likelihood), self.columns.tobytes(), self.grid.key

    def reads(self, name: str) -> bool:
        """Whether the likelihood asks for this keyword argument of `distribution`."""
        return bool(_asked_for(self.likelihood.distribution, {name: None}))

    def distribution(
        self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor, **offered: Any
    ) -> tfd.Distribution:
        method = self.likelihood.distribution
        return method(outputs, shift, scale, **_asked_for(method, {"grid": self.grid, **offered}))

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> Scaling:
        """From whole rows."""
        method = self.likelihood.scaling
        return method([self.take(array) for array in arrays], standardize, **_asked_for(method, {"grid": self.grid}))

    def take(self, array: np.ndarray) -> np.ndarray:
        """The group's columns. A group of them all gets the array itself, which may be too large to copy."""
        size = int(np.prod(array.shape[1:]))
        return array if size == self.size else array.reshape(len(array), size)[:, self.columns]


def _asked_for(method: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    """What the method names as keyword-only arguments."""
    names = inspect.getfullargspec(method).kwonlyargs
    return {name: value for name, value in offered.items() if name in names}


class Groups:
    """Columns with equal likelihoods are one group, wherever they stand. A group of only some lies along a line."""

    def __init__(self, name: str, given: Likelihoods, grid: Grid) -> None:
        self.given, self._size = given, grid.size
        if isinstance(given, Likelihood):
            self._groups = [Group(given, np.arange(grid.size), grid)]
            return
        if len(given) != grid.size:
            raise ValueError(f"{name} lists {len(given)} likelihoods for {grid.size} columns")
        first_with_same = np.array([given.index(likelihood) for likelihood in given])
        self._groups = []
        for first in np.unique(first_with_same):
            columns = np.flatnonzero(first_with_same == first)
            own_grid = grid if len(columns) == grid.size else Grid.of_shape((len(columns),), grid.x_size)
            self._groups.append(Group(given[first], columns, own_grid))

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def for_each_column(self, fact: Callable[[Group], Any]) -> np.ndarray:
        """What `fact` says of each column's group."""
        facts = np.array([fact(group) for group in self])
        numbers = np.empty(self._size, int)
        for number, group in enumerate(self):
            numbers[group.columns] = number
        return facts[numbers]

    @property
    def supports(self) -> tuple[str, ...]:
        """The kind of each column's values."""
        return tuple(self.for_each_column(lambda group: group.likelihood.support).tolist())

    def check(self, name: str, array: np.ndarray) -> None:
        """Raise `ValueError` at a value outside its column's support."""
        for group in self:
            whole = group.size == self._size
            part = name if whole else f"{name}[:, {np.array2string(group.columns, separator=', ', threshold=8)}]"
            group.likelihood.check(part, group.take(array))
