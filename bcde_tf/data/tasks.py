"""The quadrant prediction tasks (Section 4): x is a part of an image, and y is the rest."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bcde_tf import checks, files
from bcde_tf.data import celeba, mnist, svhn
from bcde_tf.data import images as image_sets
from bcde_tf.data.container import SemiSupervisedData
from bcde_tf.data.images import SPLITS, ImageSet

TASKS = ("q1", "q2", "q3", "td")
SHIFTS = ("none", "sensitive", "invariant")


class ImageTask(SemiSupervisedData):
    """A quadrant task, as `load_task` makes it.

    Attributes:
        mask: (height, width), true where a pixel belongs to x.
        labels: Class labels by "labeled", "unlabeled", "validation" and "test", or None if the images have none.
        shifts: By the same names, how many pixels each image was moved to the right.
    """

    def __init__(
        self,
        images: dict[str, np.ndarray],
        task: str,
        labels: dict[str, np.ndarray] | None,
        shifts: dict[str, np.ndarray],
    ) -> None:
        height, width, self._channels = images["labeled"].shape[1:]
        self.mask, self.labels, self.shifts = _mask(task, height, width), labels, shifts
        pairs = {name: (_region(part, self.mask), _region(part, ~self.mask)) for name, part in images.items()}
        x_unlabeled, y_unlabeled = pairs["unlabeled"]
        super().__init__(
            *pairs["labeled"],
            x_unlabeled=x_unlabeled,
            y_unlabeled=y_unlabeled,
            validation=pairs["validation"],
            test=pairs["test"],
        )

    def to_images(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Put x and y together as (..., height, width), or (..., height, width, channels) in colour.

        Leading dimensions broadcast, so y may be what `model.sample` returns.
        """
        parts = []
        for name, values, like in (("x", np.asarray(x), self.x), ("y", np.asarray(y), self.y)):
            leading = values.shape[: values.ndim - like.ndim + 1]
            if values.shape[len(leading) :] != like.shape[1:]:
                raise ValueError(f"{name} has shape {values.shape}, which does not end in {like.shape[1:]}")
            parts.append(values.reshape(*leading, like[0].size // self._channels, self._channels))
        leading = np.broadcast_shapes(*(part.shape[:-2] for part in parts))
        images = np.empty((*leading, *self.mask.shape, self._channels), np.result_type(*parts))
        images[..., self.mask, :], images[..., ~self.mask, :] = parts
        return images[..., 0] if self._channels == 1 else images


def load_task(
    source: files.PathLike = "mnist",
    task: str | None = None,
    n_labeled: int | None = None,
    *,
    shift: str | None = None,
    seed: int = 0,
    binarize: bool = False,
    data_dir: files.PathLike | None = None,
) -> ImageTask:
    """Make a quadrant task. Grey x and y are flat, in row-major order. Colour ones keep a rectangle's shape.

    Args:
        source: "mnist", "svhn", "celeba", a folder of images, or an image set of tensorflow-datasets.
        task: x is the bottom-left quadrant ("q1"), the left half ("q2"), all but the bottom-right quadrant ("q3")
            or the top half ("td"). By default "td" for SVHN, CelebA and shifted tasks, and otherwise "q1".
        n_labeled: How many training images stay paired; by default all. On MNIST every digit gets the same number.
        shift: On "td", move each image ("sensitive") or only its x ("invariant") sideways by up to 4 pixels.
        seed: Picks the paired images.
        binarize: Turn grey levels into 0 and 1, in the way that MNIST already is.
        data_dir: A folder with the data set's own files, in place of a download.
    """
    shift = "none" if shift is None else shift
    task = task or ("td" if shift != "none" or source in ("svhn", "celeba") else "q1")
    for name, value, choices in (("task", task, TASKS), ("shift", shift, SHIFTS)):
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    if shift != "none" and task != "td":
        raise ValueError(f"only the task td can be shifted, not {task}")
    generator = np.random.RandomState(checks.random_seed(seed))
    found = read_images(source, None if data_dir is None else Path(data_dir))
    images = image_sets.binarize(found.images) if binarize and source != "mnist" else found.images
    if min(images["train"].shape[1:3]) < 2:
        raise ValueError(f"the images of {source} are too small to split")
    columns: dict[str, Any] = {"images": images, "shifts": _shift(images, shift), "labels": found.labels}
    total = len(images["train"])
    count = total if n_labeled is None else checks.integer("n_labeled", n_labeled, 2, total)
    if count < total and source == "mnist":
        order = _balanced_order(columns["labels"]["train"], count, generator)
    state = generator.get_state()
    for column in filter(None, columns.values()):
        train = column.pop("train")
        if count < total and source == "mnist":
            train = train[order]
        elif count < total:
            # In place, since CelebA is too large to copy. The same state gives every column the same order.
            generator.set_state(state)
            generator.shuffle(train)
        column["labeled"], column["unlabeled"] = train[:count], train[count:]
    return ImageTask(task=task, **columns)


def read_images(source: files.PathLike, data_dir: Path | None) -> ImageSet:
    if source == "mnist":
        return mnist.load()
    if source in ("svhn", "celeba"):
        return (svhn if source == "svhn" else celeba).load(data_dir)
    if Path(source).is_dir():
        return image_sets.read_folder(Path(source))
    from bcde_tf.data import catalog

    return catalog.load(str(source), data_dir)


def _mask(task: str, height: int, width: int) -> np.ndarray:
    row, column = np.indices((height, width))
    top, left = row < height // 2, column < width // 2
    return {"q1": ~top & left, "q2": left, "q3": top | left, "td": top}[task]


def _region(images: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The pixels under `mask`. A rectangle of colour pixels is a view."""
    rows, columns = np.nonzero(mask)
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    if images.shape[-1] > 1 and mask[box].all():
        return images[:, *box]
    flat = images.reshape(len(images), mask.size, images.shape[-1])
    return np.compress(mask.ravel(), flat, axis=1).reshape(len(images), len(rows) * images.shape[-1])


def _shift(images: dict[str, np.ndarray], kind: str) -> dict[str, np.ndarray]:
    """Shift images in place, as the authors do: by 0 with probability 1/5, and by each of ±1..±4 with 1/10."""
    shifts = {split: np.zeros(len(images[split]), np.int64) for split in SPLITS}
    if kind == "none":
        return shifts
    generator = np.random.RandomState(42)
    for split in SPLITS:
        for i, image in enumerate(images[split]):
            if distance := generator.randint(0, 5):
                shifts[split][i] = offset = -distance if generator.choice(2) else distance
                moved = image if kind == "sensitive" else image[: len(image) // 2]
                moved[:] = np.roll(moved, offset, axis=1)
                moved[:, np.s_[:offset] if offset > 0 else np.s_[offset:]] = 0
    return shifts


def _balanced_order(labels: np.ndarray, count: int, generator: np.random.RandomState) -> np.ndarray:
    """`count` rows with as many of each digit, and then all other rows, digit by digit."""
    digits = [np.flatnonzero(labels == digit) for digit in range(10)]
    most = 10 * min(map(len, digits))
    if count % 10 or count > most:
        raise ValueError(f"n_labeled on MNIST must be a multiple of 10 up to {most}, or {len(labels)}, not {count}")
    chosen = [rows[generator.choice(len(rows), count // 10, replace=False)] for rows in digits]
    return np.concatenate(chosen + [np.setdiff1d(rows, taken) for rows, taken in zip(digits, chosen, strict=True)])
