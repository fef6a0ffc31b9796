"""Where each value of x or y lies: in an image, along a series, or in a plain row."""

import math
from typing import NamedTuple, Self

import numpy as np

from bcde_tf import checks


class Grid(NamedTuple):
    """A row holds its pixels in row-major order, and each pixel's channels together.

    Attributes:
        shape: (length,) or (height, width).
        channels: The values of a pixel.
        positions: Of the row's pixels, (pixels, len(shape)).
        x_positions: Likewise of x's pixels, if the row is a y that shares its grid with x. Otherwise there are none.
        x_size: For y, the values of a row of x, whether or not they are on the grid. For x it is 0.
    """

    shape: checks.Shape
    channels: int
    positions: np.ndarray
    x_positions: np.ndarray
    x_size: int

    @classmethod
    def of_shape(cls, shape: checks.Shape, x_size: int = 0) -> Self:
        """For examples that fill a grid by themselves. Axes after the first two are channels."""
        sides = shape[:2] or (1,)
        positions = np.argwhere(np.ones(sides, bool))
        return cls(sides, math.prod(shape[2:]), positions, positions[:0], x_size)

    @classmethod
    def of_mask(cls, mask: np.ndarray, x_size: int, y_size: int) -> tuple[Self, Self]:
        """The grids of x and of y, which lie where `mask` is true and where it is false."""
        of_x, of_y = np.argwhere(mask), np.argwhere(~mask)
        channels = (x_size + y_size) // mask.size
        if (x_size, y_size) != (channels * len(of_x), channels * len(of_y)):
            raise ValueError(
                f"mask is true at {len(of_x):,} places and false at {len(of_y):,}, "
                f"which does not fit an x of {x_size:,} values and a y of {y_size:,}"
            )
        return cls(mask.shape, channels, of_x, of_x[:0], 0), cls(mask.shape, channels, of_y, of_x, x_size)

    @property
    def size(self) -> int:
        """The values of a row."""
        return len(self.positions) * self.channels

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for equal grids, and hashable."""
        return self.shape, self.channels, self.positions.tobytes(), self.x_positions.tobytes(), self.x_size


def as_mask(name: str, given: object) -> np.ndarray:
    """A boolean array that is true on x, from such an array or from what `mask_as_text` made of one."""
    if isinstance(given, str):
        given = np.array([[cell == "x" for cell in row] for row in given.split()])
        given = given[0] if len(given) == 1 else given
    mask = np.asarray(given)
    if mask.dtype != bool or mask.ndim not in (1, 2):
        raise ValueError(
            f"{name} must be a boolean array of one or two dimensions that is true on x, "
            f"not an array of {mask.dtype} with the shape {mask.shape}"
        )
    if mask.all() or not mask.any():
        raise ValueError(f"{name} must be true on x and false on y, but it is {mask.all()} everywhere")
    return mask


def mask_as_text(mask: np.ndarray) -> str:
    """As a model file holds it: a word of x and y for each row."""
    return " ".join("".join(row) for row in np.where(np.atleast_2d(mask), "x", "y"))
