"""The order of the pixels: their levels, and each one's neighbours in the earlier levels and in x."""

import itertools
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from bcde_tf.data.grid import Grid

NEIGHBOURS = {1: 8, 2: 12}
"""By the grid's dimensions. They come nearest first, and the first 2 for each dimension surround the pixel."""


class Level(NamedTuple):
    """Some pixels, and the places of their neighbours, (neighbours, pixels).

    Places count along the *canvas*: an empty place for a neighbour that is missing, then x's pixels if there is an x,
    and then y's pixels level by level.

    Attributes:
        pixels: Their numbers in the row.
        in_x: Whether each neighbour lies in x.
    """

    pixels: np.ndarray
    neighbours: np.ndarray
    in_x: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return (self.neighbours > 0).astype(np.float32)


class Lattice(NamedTuple):
    """The anchors' numbers in the row, and the later levels. On a small grid, a level may have no pixels."""

    anchors: np.ndarray
    levels: list[Level]
    channels: int

    @classmethod
    def of(cls, grid: Grid, spacing: int, with_x: bool = False) -> Self:
        """`spacing` is that of the anchors."""
        from_origin = grid.positions - _origin(grid, spacing)
        level_of = _level_of(from_origin, spacing)
        count = 1 + len(grid.shape) * int(np.log2(spacing))
        anchors, *pixels_by_level = (np.flatnonzero(level_of == level) for level in range(count))

        x_positions = grid.x_positions if with_x else grid.x_positions[:0]
        in_order = np.concatenate([x_positions, grid.positions[np.concatenate([anchors, *pixels_by_level])]])
        margin = 2 * NEIGHBOURS[len(grid.shape)] * spacing
        place_at = np.zeros(np.add(grid.shape, 2 * margin), np.int32)
        place_at[*(in_order + margin).T] = 1 + np.arange(len(in_order))
        levels = []
        for level, pixels in enumerate(pixels_by_level, 1):
            around = grid.positions[pixels] + _offsets(level, spacing, len(grid.shape))[:, None]
            places = place_at[*np.moveaxis(around + margin, -1, 0)]
            levels.append(Level(pixels, places, (places > 0) & (places <= len(x_positions))))
        return cls(anchors, levels, grid.channels)

    @property
    def order(self) -> np.ndarray:
        """The numbers of all pixels, level by level."""
        return np.concatenate([self.anchors, *(level.pixels for level in self.levels)])

    def columns(self, pixels: np.ndarray) -> np.ndarray:
        """Where the values of those pixels stand in a row, (channels, pixels)."""
        return self.channels * pixels + np.arange(self.channels)[:, None]


def _level_of(positions: np.ndarray, spacing: int) -> np.ndarray:
    """Each halving of the spacing adds the centres of the squares, and then the middles of their sides.

    Along a line it adds only the middles.
    """
    dimensions = positions.shape[-1]
    levels, done = np.zeros(positions.shape[:-1], int), 0
    while spacing := spacing // 2:
        on_lattice = (positions % spacing == 0).all(-1)
        halfway = (positions % (2 * spacing) != 0).sum(-1)
        levels = np.where(on_lattice & (halfway > 0), done + 1 + dimensions - halfway, levels)
        done += dimensions
    return levels


def _offsets(level: int, spacing: int, dimensions: int) -> np.ndarray:
    """From a pixel of this level to the nearest pixels of earlier ones, (neighbours, dimensions)."""
    step = spacing // 2 ** (1 + (level - 1) // dimensions)
    reach = NEIGHBOURS[dimensions]
    offsets = step * np.array(list(itertools.product(range(-reach, reach + 1), repeat=dimensions)))
    offsets = offsets[np.argsort(np.square(offsets).sum(1), kind="stable")]
    levels = _level_of(offsets, spacing)
    pixel = offsets[levels == level][0]
    earlier = _level_of(pixel + offsets, spacing) < level
    return offsets[earlier][:reach]


def _origin(grid: Grid, spacing: int) -> np.ndarray:
    """Where the lattice starts. It should run along x's edge, so that x stands in for anchors and leaves no seam."""
    owner = np.zeros(np.add(grid.shape, 2), int)
    owner[*(grid.x_positions + 1).T] = 1
    owner[*(grid.positions + 1).T] = -1
    shifts = itertools.product(range(owner.ndim), (-1, 1))
    at_the_edge = np.any([np.roll(owner, shift, axis) == -owner for axis, shift in shifts], 0)
    # An anchor beside x cannot read it, which is worse than a lattice that misses the edge.
    merit = at_the_edge * np.where(owner < 0, -2, owner)

    from_x = ndimage.distance_transform_edt(owner != 1) if len(grid.x_positions) else np.ones(owner.shape)

    def merit_of(origin: np.ndarray) -> tuple[bool, int, float]:
        points = tuple(slice(1 + start, None, spacing) for start in origin)
        anchors_from_x = from_x[points][owner[points] < 0]
        return len(anchors_from_x) > 0, int(merit[points].sum()), anchors_from_x.min(initial=np.inf)

    origins = np.array(list(itertools.product(range(spacing), repeat=owner.ndim)))
    return max(origins, key=merit_of)
