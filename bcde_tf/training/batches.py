"""Minibatches as a function of the seed and the step alone."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from bcde_tf.models.space import as_tensor_type


class Pool:
    """Rows to draw from: several arrays end to end, without a copy of any."""

    def __init__(self, *arrays: np.ndarray) -> None:
        self.arrays = [array for array in arrays if len(array)]
        self.shape = arrays[0].shape[1:]
        self.dtype = np.result_type(*(as_tensor_type(array[:0]) for array in self.arrays or arrays))

    def __len__(self) -> int:
        return sum(map(len, self.arrays))

    def take(self, index: np.ndarray) -> np.ndarray:
        rows = np.empty((*index.shape, *self.shape), self.dtype)
        for array in self.arrays:
            inside = (index >= 0) & (index < len(array))
            rows[inside] = array[index[inside]]
            index = index - len(array)
        return rows


def draw_batches(pools: Mapping[str, Pool], size: int, seed: int, steps: Sequence[int]) -> dict[str, np.ndarray]:
    """Batches (steps, rows, ...) from each pool: independent draws without replacement, but "y" follows "x"."""
    indices = {}
    for name in pools.keys() - {"y"}:
        count = len(pools[name])
        generators = (np.random.default_rng([seed, zlib.crc32(name.encode()), step]) for step in steps)
        indices[name] = np.stack([generator.choice(count, min(size, count), replace=False) for generator in generators])
    return {name: pool.take(indices["x" if name == "y" else name]) for name, pool in pools.items()}
