"""Which pairs are left out together, and so what the left-out predictions stand for."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

FOLDS = 5
MAX_FOLDS = 20
MANY_PAIRS = 1500
NEW_ROWS, NEW_GROUPS, LATER_TIMES, VALIDATION = "new rows", "new groups", "later times", "the validation pairs"


class Fold(NamedTuple):
    """Numbers of pairs."""

    train: np.ndarray
    held: np.ndarray


class Folds(NamedTuple):
    """All that a fit knows of its splits.

    Attributes:
        judging: Networks are trained and judged on these. The one that trains on the most comes first.
        filling: Further folds, so that the cheap models have a left-out prediction of every pair.
        train: The pairs that may be trained on, which are all but those given as validation.
        judged: What the left-out pairs are to the others.
    """

    judging: list[Fold]
    filling: list[Fold]
    train: np.ndarray
    judged: str

    @property
    def every(self) -> list[Fold]:
        """Together they leave out each pair once."""
        return [*self.judging, *self.filling]

    @property
    def every_for_bits(self) -> list[Fold]:
        """Likewise, but the first times are left out in halves, so that an outcome which only they have is learnt.

        For numbers that would flatter the models which interpolate.
        """
        if LATER_TIMES not in self.judged:
            return self.every
        halves = [(fold, half) for fold in self.filling for half in np.array_split(fold.held, min(2, len(fold.held)))]
        filling = [Fold(np.union1d(fold.train, np.setdiff1d(fold.held, half)), half) for fold, half in halves]
        return [*self.judging, *filling]


def make_folds(
    given: Sequence[Fold] | None, pairs: int, validation: int, groups: np.ndarray | None, seed: int
) -> Folds:
    """The last `validation` of the `pairs` only judge. `given` are the folds of a user's splitter."""
    train = np.arange(pairs - validation)
    usual = _shuffled(np.arange(len(train)) if groups is None else groups[train], seed)
    if validation:
        return Folds([Fold(train, np.arange(len(train), pairs))], usual, train, VALIDATION)
    judging = _disjoint(usual if given is None else given)
    ordered = given is not None and all(fold.train.max() < fold.held.min() for fold in judging)
    apart = groups is not None and not any(np.isin(groups[fold.held], groups[fold.train]).any() for fold in judging)
    if groups is not None and not apart and not ordered:
        raise ValueError("cv puts a group on both sides of a split: use a splitter such as GroupKFold, or no cv")
    rest = np.setdiff1d(train, np.concatenate([fold.held for fold in judging]))
    filling = [Fold(fold.train, np.intersect1d(fold.held, rest)) for fold in (blocks(len(train)) if ordered else usual)]
    judged = " of ".join([LATER_TIMES] * ordered + [NEW_GROUPS] * apart) or NEW_ROWS
    # Few groups differ too much for one split to judge, however many rows they have.
    if given is None and len(train) > MANY_PAIRS and (groups is None or len(np.unique(groups)) > MANY_PAIRS / 10):
        judging, filling = judging[:1], judging[1:]
    return Folds(judging, [fold for fold in filling if len(fold.held)], train, judged)


def blocks(rows: int) -> list[Fold]:
    """Folds of neighbouring rows."""
    return _by_number(np.arange(rows) * FOLDS // rows)


def shuffled(rows: int, seed: int) -> list[Fold]:
    return _shuffled(np.arange(rows), seed)


def _shuffled(groups: np.ndarray, seed: int) -> list[Fold]:
    """Groups in random order, each to the fold that its middle row falls in."""
    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError("all pairs are in one group, so none can be left out: leave out groups, or --group")
    order = np.random.default_rng(seed).permutation(len(sizes))
    numbers = np.empty(len(sizes), int)
    numbers[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) * FOLDS // len(groups)
    return _by_number(numbers[which])


def _by_number(numbers: np.ndarray) -> list[Fold]:
    return [Fold(np.flatnonzero(numbers != i), np.flatnonzero(numbers == i)) for i in np.unique(numbers)]


def _disjoint(folds: Sequence[Fold]) -> list[Fold]:
    """A pair that a splitter leaves out several times is judged by the first of those folds."""
    kept, seen = [], np.empty(0, int)
    for train, held in sorted(folds, key=lambda fold: -len(fold.train)):
        if np.isin(held, train).any():
            raise ValueError("cv has a split that trains on the rows which it leaves out")
        if len(held := np.setdiff1d(held, seen)) and len(train) > 1:
            kept.append(Fold(train, held))
            seen = np.r_[seen, held]
    if not kept:
        raise ValueError("cv gives no split with pairs on both sides")
    return kept


def from_splitter(cv: Any, pairs: int, groups: np.ndarray | None, y: np.ndarray) -> list[Fold]:
    """A splitter divides the pairs, and never sees the rows without a target."""
    splits = list(itertools.islice(cv.split(np.zeros((pairs, 1)), y, groups), MAX_FOLDS + 1))
    if len(splits) > MAX_FOLDS:
        raise ValueError(f"cv has more splits than the limit of {MAX_FOLDS}, and each trains a network")
    return [Fold(np.asarray(train), np.asarray(held)) for train, held in splits]


def by_time(times: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fold]:
    """For pairs in the order of their `times`. Equal times stay together, and groups are kept apart as well."""
    block = np.searchsorted(times, times) * FOLDS // len(times)
    folds = [Fold(np.flatnonzero(block < i), np.flatnonzero(block == i)) for i in np.unique(block)[1:]]
    if groups is None:
        return folds
    return [
        Fold(np.intersect1d(fold.train, other.train), np.intersect1d(fold.held, other.held))
        for fold, other in zip(folds, itertools.cycle(_shuffled(groups, seed)))
    ]
