"""The quadrant prediction tasks (Section 4), and others like them: x is a part of an image, and y is the rest."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bcde_tf import checks, files
from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.data.images import celeba, folders, masks, mnist, splitting, svhn
from bcde_tf.data.images import sets as image_sets
from bcde_tf.data.images.sets import SPLITS, ImageSet, Sizing

SHIFTS = ("none", "sensitive", "invariant")
ARCHITECTURES = ("coarse_to_fine", "mlp", "conv")


class ImageTask(SemiSupervisedData):
    """A task, as `load_task` makes it.

    Attributes:
        mask: (height, width), true where a pixel belongs to x.
        labels: Class labels by "labeled", "unlabeled", "validation" and "test", or None if the images have none.
        shifts: By the same names, how many pixels each image was moved to the right.
        memory: What a model keeps of the task, as plain values: `load_task`'s options, and a folder's split.
    """

    def __init__(
        self,
        images: dict[str, np.ndarray],
        task: str,
        labels: dict[str, np.ndarray] | None,
        shifts: dict[str, np.ndarray],
        memory: dict[str, Any] | None = None,
    ) -> None:
        self.memory = memory
        self.architecture = memory["architecture"] if memory else "mlp"
        shaped = self.architecture == "conv"
        height, width, self._channels = images["labeled"].shape[1:]
        self.mask, self.labels, self.shifts = masks.mask_of(task, height, width), labels, shifts
        pairs = {
            name: (_region(part, self.mask, shaped), _region(part, ~self.mask, shaped)) for name, part in images.items()
        }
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
    source: files.PathLike | np.ndarray = "mnist",
    task: str | np.ndarray | None = None,
    n_labeled: int | None = None,
    *,
    shift: str | None = None,
    seed: int = 0,
    binarize: bool = False,
    data_dir: files.PathLike | None = None,
    size: int | tuple[int, int] | None = None,
    crop: bool | int | None = None,
    architecture: str | None = None,
) -> ImageTask:
    """Hide a part of each image. Grey x and y are flat, in row-major order. Colour ones keep a rectangle's shape.

    Args:
        source: "mnist", "svhn", "celeba", a folder or an array of images, or an image set of tensorflow-datasets.
        task: x is the bottom-left quadrant ("q1"), the left half ("q2"), all but the bottom-right quadrant ("q3"),
            the top half ("td"), all but the middle half of each side ("centre"), or where a boolean array is true.
            By default "td" for SVHN, CelebA, shifts and "conv", and otherwise "q1".
        n_labeled: How many training images stay paired; by default all. On MNIST every digit gets the same number.
        shift: On "td", move each image ("sensitive") or only its x ("invariant") sideways by up to 4 pixels.
        seed: Picks the paired images.
        binarize: Turn grey levels into 0 and 1, in the way that MNIST already is.
        data_dir: A folder with the data set's own files, in place of a download.
        size: Resize every image to this side, or to (height, width).
        crop: Before that, keep the largest centre of that shape if True, or the central square with this side.
        architecture: What `for_data` makes. By default "coarse_to_fine" for a folder or an array that is not binarized,
            and otherwise "mlp". With "conv", grey rectangles keep their shape too, and get convolutions.
    """
    data_dir = None if data_dir is None else files.as_path(data_dir)
    source = image_sets.as_images(source) if isinstance(source, np.ndarray) else _folder_or_name(source, data_dir)
    name = source if isinstance(source, str) else ""
    seed, sizing = checks.random_seed(seed), Sizing.of(size, crop)
    shift = "none" if shift is None else shift
    architecture = architecture or ("mlp" if name or binarize else "coarse_to_fine")
    for option, value, choices in (("shift", shift, SHIFTS), ("architecture", architecture, ARCHITECTURES)):
        if value not in choices:
            raise ValueError(f"{option} must be one of {', '.join(choices)}, not {value!r}")
    if task is None:
        task = "td" if shift != "none" or name in ("svhn", "celeba") or architecture == "conv" else "q1"
    task = masks.as_task(task, sizing)
    if shift != "none" and task != "td":
        raise ValueError(f"only the task td can be shifted, not {task if task in masks.TASKS else 'a mask'}")

    found, hashes = _read(
        source, data_dir, sizing, masks.mask_of(task, *sizing.size) if sizing.size else None, binarize
    )
    train = found.images["train"]
    if min(train.shape[1:3]) < 2:
        raise ValueError(f"images of {train.shape[2]}x{train.shape[1]} are too small to split")
    # A path may hold a person's name. A folder is known by its images' hashes, and the home folder as ~.
    if data_dir and data_dir.is_relative_to(Path.home()):
        data_dir = "~" / data_dir.relative_to(Path.home())
    memory = {
        "task": task,
        "shift": shift,
        "architecture": architecture,
        **dataclasses.asdict(sizing),
        "binarize": bool(binarize) or name == "mnist",
        "images": {split: " ".join(own) for split, own in hashes.items()} if hashes else None,
        "source": name,
        "data_dir": data_dir and str(data_dir),
        "shape": train.shape[1:],
        "reals": train.dtype != np.uint8,
    }
    return make_task(found, memory, n_labeled, seed)


def _read(
    source: Path | str | np.ndarray, data_dir: Path | None, sizing: Sizing, mask: np.ndarray | None, binarize: bool
) -> tuple[ImageSet, dict[str, list[str]] | None]:
    """The images at their new size and, unless they are a data set by name, their hashes by split."""
    if isinstance(source, Path):
        return folders.read_folder(source, sizing, mask)
    if isinstance(source, str):
        found = read_images(source, data_dir)
        resized = {split: sizing.apply_to_images(images, source, mask) for split, images in found.images.items()}
        return ImageSet(resized, found.labels), None
    if source.dtype != np.uint8 and (sizing != Sizing() or binarize):
        raise ValueError("size, crop and binarize need images of whole numbers from 0 to 255, and source has others")
    whole = sizing.apply_to_images(source, "source", None)
    rows = splitting.split("source", whole)
    found = ImageSet.cut(whole if mask is None else sizing.apply_to_images(source, "source", mask), None, rows)
    return found, {split: image_sets.digests(whole[index]) for split, index in rows.items()}


def make_task(found: ImageSet, memory: dict[str, Any], n_labeled: int | None = None, seed: int = 0) -> ImageTask:
    generator = np.random.RandomState(seed)
    images = image_sets.binarize(found.images) if memory["binarize"] else found.images
    columns: dict[str, Any] = {"images": images, "shifts": _shift(images, memory["shift"]), "labels": found.labels}
    total = len(images["train"])
    count = total if n_labeled is None else checks.integer("n_labeled", n_labeled, 2, total)
    if balanced := count < total and memory["source"] == "mnist" and not memory["images"]:
        order = _balanced_order(columns["labels"]["train"], count, generator)
    state = generator.get_state()
    for column in filter(None, columns.values()):
        train = column.pop("train")
        if balanced:
            train = train[order]
        elif count < total:
            # In place, since CelebA is too large to copy. The same state gives every column the same order.
            generator.set_state(state)
            generator.shuffle(train)
        column["labeled"], column["unlabeled"] = train[:count], train[count:]
    return ImageTask(task=memory["task"], memory=memory, **columns)


def _folder_or_name(source: files.PathLike, data_dir: Path | None) -> Path | str:
    """A folder of the user's own images comes before the data set of that name."""
    path = files.as_path(source)
    if source not in ("mnist", "svhn", "celeba"):
        return path if path.is_dir() else str(source)
    if data_dir is None and folders.holds_images(path):
        warnings.warn(f"Reading the folder {path.absolute()}, and not the data set {source}", stacklevel=3)
        return path
    return str(source)


def read_images(source: str, data_dir: Path | None) -> ImageSet:
    if source == "mnist":
        return mnist.load() if data_dir is None else mnist.read_archives(data_dir)
    if source in ("svhn", "celeba"):
        return (svhn if source == "svhn" else celeba).load(data_dir)
    from bcde_tf.data.images import catalog

    return catalog.load(source, data_dir)


def _region(images: np.ndarray, mask: np.ndarray, shaped: bool) -> np.ndarray:
    """The pixels under `mask`. A rectangle is a view, if it is in colour or `shaped`."""
    rows, columns = np.nonzero(mask)
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    if (shaped or images.shape[-1] > 1) and mask[box].all():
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
