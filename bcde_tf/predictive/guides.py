"""A guide is a blend of cheap models of each latent. Here they are plain arrays, which hold no training row."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.spatial import distance

MAX_SIGN = 3.0
MAX_LOGIT = 7.0
ROWS_AT_ONCE = 512


class Guidance(NamedTuple):
    """Where each standard latent is expected, and how far from there it tends to be, (rows, columns)."""

    location: np.ndarray
    scale: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.location[rows], self.scale[rows])


@dataclasses.dataclass(frozen=True)
class Linear:
    """Ridge regression or partial least squares. A constant has a slope with no rows."""

    slope: np.ndarray
    constant: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x[:, : len(self.slope)] @ self.slope + self.constant


@dataclasses.dataclass(frozen=True)
class Process:
    """The mean of a Gaussian process, as Matérn 5/2 kernels around centres that are spread like the training rows.

    Attributes:
        projection: Takes x to where the kernel's lengths are 1: a matrix, or a factor for each feature.
    """

    projection: np.ndarray
    centres: np.ndarray
    head: Linear

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.head(matern(self.project(x, self.projection), self.centres))

    @staticmethod
    def project(x: np.ndarray, projection: np.ndarray) -> np.ndarray:
        return x @ projection if projection.ndim == 2 else x * projection


def matern(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    apart = math.sqrt(5) * distance.cdist(first, second)
    return (1 + apart + apart**2 / 3) * np.exp(-apart)


@dataclasses.dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end.

    Attributes:
        children: (nodes, 2), for x at most the threshold and above it. A leaf is both of its own children.
        value: Each node's mean, (nodes, columns).
    """

    roots: np.ndarray
    children: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray

    def __post_init__(self) -> None:
        """A file could name any node. With each child after its parent, every walk ends."""
        nodes = np.arange(len(self.value))[:, None]
        sizes = {len(self.children), len(self.feature), len(self.threshold), len(nodes)}
        if len(sizes) > 1 or not all(((part >= 0) & (part < len(nodes))).all() for part in (self.roots, self.children)):
            raise ValueError("a tree names a node that it does not have")
        if not ((self.children > nodes).all(1) | (self.children == nodes).all(1)).all() or (self.feature < 0).any():
            raise ValueError("a tree's nodes are out of order")

    def trees(self, x: np.ndarray) -> np.ndarray:
        """Each tree's prediction, (rows, trees, columns)."""
        flat, children = x.astype(np.float32).ravel(), self.children.ravel()
        nodes, starts = np.tile(self.roots, (len(x), 1)), x.shape[1] * np.arange(len(x))[:, None]
        while True:
            goes_right = flat.take(starts + self.feature.take(nodes)) > self.threshold.take(nodes)
            below = children.take(2 * nodes + goes_right)
            if np.array_equal(below, nodes):
                return self.value[nodes].astype(np.float64)
            nodes = below

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.trees(x).mean(1)


Cheap = Linear | Process | Forest


class Opinions(NamedTuple):
    """Each model's predictions, (models, rows, columns), and the spread of a forest's trees, (rows, columns)."""

    means: np.ndarray
    doubt: np.ndarray

    @classmethod
    def of(cls, models: tuple[Cheap, ...], x: np.ndarray) -> Self:
        means, doubt = [], None
        for model in models:
            if isinstance(model, Forest):
                trees = model.trees(x)
                doubt = trees.std(1)
            means.append(trees.mean(1) if isinstance(model, Forest) else model(x))
        return cls(np.array(means), np.zeros_like(means[0]) if doubt is None else doubt)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.means[:, rows], self.doubt[rows])


@dataclasses.dataclass(frozen=True)
class Blend:
    """From opinions to guidance. The scale, or for a bit the logit, is linear in a few signs of difficulty.

    Attributes:
        shares: Of each model.
        limits: The lowest and highest prediction that counts, (2, columns).
        floor: Added to spreads before their logarithm is taken, (columns,).
        centre, spread: Of the signs, (columns, signs).
        slopes: On 1 and the signs, (columns, 1 + signs).
    """

    shares: np.ndarray
    limits: np.ndarray
    bits: np.ndarray
    floor: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    slopes: np.ndarray

    def mean(self, opinions: Opinions) -> np.ndarray:
        return np.tensordot(self.shares, np.clip(opinions.means, *self.limits), 1)

    def signs(self, opinions: Opinions, blanks: np.ndarray) -> np.ndarray:
        """(rows, columns, signs). `blanks` says which cells of x were filled in."""
        mean = self.mean(opinions)
        discord = np.sqrt(np.tensordot(self.shares, np.square(np.clip(opinions.means, *self.limits) - mean), 1))
        spreads = [np.log(spread + self.floor) for spread in (discord, opinions.doubt)]
        odds = special.logit(np.clip(mean, 0.02, 0.98))
        own = np.stack([mean, np.where(self.bits, odds, spreads[0]), ~self.bits * spreads[1]], -1)
        return np.concatenate([own, ~self.bits[:, None] * blanks[:, None]], -1)

    def design(self, opinions: Opinions, blanks: np.ndarray) -> np.ndarray:
        signs = np.clip((self.signs(opinions, blanks) - self.centre) / self.spread, -MAX_SIGN, MAX_SIGN)
        return np.concatenate([np.ones_like(signs[..., :1]), signs], -1)

    def __call__(self, opinions: Opinions, blanks: np.ndarray) -> Guidance:
        index = np.vecdot(self.design(opinions, blanks), self.slopes)
        location = np.where(self.bits, 0.5 + np.clip(index, -MAX_LOGIT, MAX_LOGIT), self.mean(opinions))
        return Guidance(location, np.exp(np.where(self.bits, 0, index)))


@dataclasses.dataclass(frozen=True)
class Guide:
    """Each group of columns has models and a blend of its own."""

    groups: tuple[tuple[np.ndarray, tuple[Cheap, ...], Blend], ...]

    def __call__(self, features: np.ndarray, blanks: np.ndarray) -> Guidance:
        found = np.empty((2, len(features), sum(len(columns) for columns, _, _ in self.groups)))
        for start in range(0, len(features), ROWS_AT_ONCE):
            here = np.s_[start : start + ROWS_AT_ONCE]
            for columns, models, blend in self.groups:
                found[:, here, columns] = blend(Opinions.of(models, features[here]), blanks[here])
        return Guidance(*found)
