"""Fitted cheap models as plain arrays, which a file can hold without a pickle and without a training row."""

import dataclasses
import math

import numpy as np
from scipy.spatial import distance


@dataclasses.dataclass(frozen=True)
class Linear:
    """Ridge regression or partial least squares. A constant has slopes with no rows."""

    slopes: np.ndarray
    intercept: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        return x[:, : len(self.slopes)] @ self.slopes + self.intercept


@dataclasses.dataclass(frozen=True)
class Process:
    """The mean of a Gaussian process, as Matérn 5/2 kernels around centres that are spread like the training rows.

    Attributes:
        projection: Takes x to where the kernel's length scales are 1: a matrix, or a factor for each feature.
    """

    projection: np.ndarray
    centres: np.ndarray
    on_kernels: Linear

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.on_kernels.predict(matern(project(x, self.projection), self.centres))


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
        stages: The trees fall into this many equal runs, whose means add up.
    """

    roots: np.ndarray
    children: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    stages: int = 1

    def __post_init__(self) -> None:
        """A file could name any node. With each child after its parent, every walk ends."""
        nodes = np.arange(len(self.value))
        same_lengths = len(self.children) == len(self.feature) == len(self.threshold) == len(nodes)
        named = np.r_[self.roots, self.children.ravel()]
        if not same_lengths or (named < 0).any() or (named >= len(nodes)).any():
            raise ValueError("a tree names a node that it does not have")
        is_split = (self.children > nodes[:, None]).all(1)
        is_leaf = (self.children == nodes[:, None]).all(1)
        if not (is_split | is_leaf).all() or (self.feature < 0).any():
            raise ValueError("a tree's nodes are out of order")
        if self.stages < 1 or len(self.roots) % self.stages:
            raise ValueError("a tree belongs to no stage")

    def predict_each_tree(self, x: np.ndarray) -> np.ndarray:
        """(rows, trees of a stage, columns), summed over the stages. All rows walk down all trees together."""
        cells, children = x.astype(np.float32).ravel(), self.children.ravel()
        row_starts = x.shape[1] * np.arange(len(x))[:, None]
        nodes = np.tile(self.roots, (len(x), 1))
        while True:
            goes_right = cells.take(row_starts + self.feature.take(nodes)) > self.threshold.take(nodes)
            below = children.take(2 * nodes + goes_right)
            if np.array_equal(below, nodes):
                return np.stack(np.split(self.value[nodes], self.stages, 1)).astype(np.float64).sum(0)
            nodes = below

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.predict_each_tree(x).mean(1)


Regressor = Linear | Process | Forest
