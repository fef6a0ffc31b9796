"""What a kind of column must offer, and the chain of questions that several kinds use.

A column's cells first become values: one number each, which is NaN for a blank. For a level that is its place among the
levels, and for a date its days since 1970. Values then become the rows that networks see, and features for the cheap
models.

A network sees a choice among K levels as K - 1 questions: "is it the first?", "is it the second?" and so on. Those
after a yes are blank, and blanks are left out of the likelihood. So the answers' Bernoullis multiply to a categorical.
"""

import dataclasses
from collections.abc import Collection
from typing import ClassVar

import numpy as np
import pandas as pd

from bcde_tf.data.supports import Support
from bcde_tf.data.tables.cells import Reading


@dataclasses.dataclass(frozen=True)
class Column:
    """A column as training saw it. Its fields are plain values, since model files store them."""

    name: str
    kind: ClassVar[str]
    ordered: ClassVar[bool] = True

    def read(self, column: pd.Series) -> Reading:
        raise NotImplementedError

    def values(self, reading: Reading, changed: Collection[str], usual: Collection[str]) -> np.ndarray:
        """`usual` are the conventions of training's table, and `changed` any others that the new table shows."""
        return reading.settle()[0]

    @property
    def supports(self) -> list[Support]:
        """One for each number that a network sees. The bits of its questions come first."""
        raise NotImplementedError

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(n, len(supports))."""
        raise NotImplementedError

    def decode(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A target's values, from draws of what `encode` gives."""
        raise NotImplementedError

    def possible(self, values: np.ndarray) -> np.ndarray:
        """Whether a target can have each value."""
        raise NotImplementedError

    def features(self, values: np.ndarray) -> np.ndarray:
        """What the cheap models see, (n, any). For an ordered column the first is the value itself."""
        return values[:, None]


def ask(codes: np.ndarray, levels: int) -> np.ndarray:
    questions = np.arange(levels - 1)
    return np.where(codes[:, None] >= questions, codes[:, None] == questions, np.nan)


def answer(bits: np.ndarray) -> np.ndarray:
    return np.cumprod(bits == 0, -1).sum(-1)
