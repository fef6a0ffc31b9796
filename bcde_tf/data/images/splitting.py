"""Dividing a user's images into splits, so that no test image is a copy of one that was trained on."""

import warnings

import numpy as np
from scipy import sparse, spatial

from bcde_tf.data.images.sets import SPLITS, digests, held_out

MIN_IMAGES = 4
THUMBNAIL_SIDE = 4
CANDIDATES = 4
MAX_DIFFERENCE = 0.1
"""Images are copies if they differ by less than this share of their contrast, as after saving one again as a JPEG."""


def split(source: object, images: np.ndarray, marked: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The rows of each split. `marked` is the split that the user gave each image, with "train" for none."""
    original = originals(images)
    if len(np.unique(original)) < MIN_IMAGES:
        warnings.warn(
            f"{source} has too few different images to hold any out: its test images are copies", stacklevel=2
        )
        original = np.arange(len(images))
    rank = np.zeros(len(images), int) if marked is None else np.array([SPLITS.index(name) for name in marked])
    if not (rank == 0).any():
        rank[:] = 0
    earliest = rank.copy()
    np.minimum.at(earliest, original, rank)
    if moved := int((earliest[original] != rank).sum()):
        warnings.warn(
            f"{moved:,} held-out images of {source} have a copy in an earlier split, and join it", stacklevel=2
        )

    distinct = np.unique(original)
    chosen = {name: distinct[earliest[distinct] == number] for number, name in enumerate(SPLITS)}
    held = held_out(len(chosen["train"]))
    chosen["train"] = np.random.RandomState(42).permutation(chosen["train"])
    for name in ("test", "validation"):
        if not len(chosen[name]):
            chosen["train"], chosen[name] = np.split(chosen["train"], [-held])
    if len(chosen["train"]) < 2:
        raise ValueError(
            f"{source} leaves {len(chosen['train'])} different images to train on, and at least 2 are needed"
        )
    copies = np.setdiff1d(np.arange(len(images)), distinct)
    return {name: np.r_[rows, copies[np.isin(original[copies], rows)]] for name, rows in chosen.items()}


def originals(images: np.ndarray) -> np.ndarray:
    """For each image, the number of the first that it is a copy of, which may be its own."""
    _, first, which = np.unique(digests(images), return_index=True, return_inverse=True)
    pairs = list(enumerate(first[which]))
    thumbnails = np.array([_thumbnail(images[i]) for i in first])
    _, nearest = spatial.KDTree(thumbnails).query(thumbnails, range(1, 1 + min(1 + CANDIDATES, len(first))), eps=1)
    for i, candidates in zip(first, first[nearest], strict=True):
        brightness = _brightness(images[i])
        differences = np.square(_brightness(images[candidates]) - brightness).mean((1, 2))
        pairs += [(i, j) for j in candidates[differences < MAX_DIFFERENCE**2 * brightness.var()]]
    graph = sparse.coo_array((np.ones(len(pairs)), np.transpose(pairs)), (len(images),) * 2)
    _, group = sparse.csgraph.connected_components(graph, directed=False)
    return np.unique(group, return_index=True)[1][group]


def _brightness(images: np.ndarray) -> np.ndarray:
    """A JPEG keeps it far better than it keeps colour."""
    return images @ np.array([0.299, 0.587, 0.114] if images.shape[-1] == 3 else [1], np.float32)


def _thumbnail(image: np.ndarray) -> np.ndarray:
    """The total brightness of each of a few blocks."""
    rows, columns = (np.unique(np.arange(THUMBNAIL_SIDE) * side // THUMBNAIL_SIDE) for side in image.shape[:2])
    return np.add.reduceat(np.add.reduceat(_brightness(image), rows, 0), columns, 1).ravel()
