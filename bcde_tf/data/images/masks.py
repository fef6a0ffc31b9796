"""Which pixels of an image are x."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bcde_tf.data.grid import as_mask, mask_as_text
from bcde_tf.data.images.sets import Sizing, decode

TASKS = ("q1", "q2", "q3", "td", "centre")


def as_task(given: Any, sizing: Sizing) -> str:
    """A task as a model keeps it: its name, or its mask as text.

    A mask that has the size of the files is resized with them. A new pixel is in x only if all of it was.
    """
    if isinstance(given, str):
        if given not in TASKS:
            raise ValueError(f"task must be one of {', '.join(TASKS)} or a boolean array, not {given!r}")
        return given
    mask = np.atleast_2d(as_mask("task", given))
    if mask.shape != sizing.size and sizing != Sizing():
        hidden = Image.fromarray(np.float32(~mask))
        mask = as_mask(
            "task, at the images' new size,", np.asarray(sizing.resized(hidden, "task", Image.Resampling.BOX)) == 0
        )
    return mask_as_text(mask)


def mask_of(task: str, height: int, width: int) -> np.ndarray:
    """True on x."""
    if task not in TASKS:
        mask = np.atleast_2d(as_mask("task", task))
        if mask.shape != (height, width):
            raise ValueError(f"the mask has the shape {mask.shape}, and the images have {(height, width)}")
        return mask
    row, column = np.indices((height, width))
    top, left = row < height // 2, column < width // 2
    middle_rows = (row >= height // 4) & (row < height - height // 4)
    middle_columns = (column >= width // 4) & (column < width - width // 4)
    mask = {"q1": ~top & left, "q2": left, "q3": top | left, "td": top, "centre": ~(middle_rows & middle_columns)}[task]
    if not mask.any():
        raise ValueError(f"images of {width}x{height} are too small for the task {task}")
    return mask


def read_mask(path: Path) -> np.ndarray:
    """From an .npy file of booleans, or from a picture that is white on x and black on what is hidden."""
    if path.suffix.lower() == ".npy":
        return as_mask(str(path), np.load(path, allow_pickle=False))
    grey = np.asarray(decode(path, path).convert("L"))
    if ((grey > 63) & (grey < 192)).mean() > 0.25:
        raise ValueError(f"{path} is no mask: it must be white where the image is known, and black where it is hidden")
    return as_mask(str(path), grey > 127)
