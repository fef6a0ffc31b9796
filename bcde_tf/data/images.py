"""Sets of images, and reading one from a folder."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

import numpy as np
from PIL import Image, ImageOps

from bcde_tf.files import MAX_UNPACKED_BYTES

SPLITS = ("train", "validation", "test")
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """uint8 images (n, height, width, channels), and class labels if there are any, by split."""

    images: dict[str, np.ndarray]
    labels: dict[str, np.ndarray] | None

    @classmethod
    def cut(cls, images: np.ndarray, labels: np.ndarray | None, rows: Mapping[str, slice | np.ndarray]) -> Self:
        return cls(
            {split: images[index] for split, index in rows.items()},
            None if labels is None else {split: labels[index] for split, index in rows.items()},
        )


def held_out(count: int) -> int:
    """How many of `count` images make a validation or test split, where the source has none."""
    return int(np.clip(count // 6, 1, 10_000))


def allocate(source: object, count: int, shape: Sequence[int]) -> np.ndarray:
    if count * np.prod(shape, dtype=float) > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES // 2**30
        raise ValueError(f"{source} has {count:,} images of shape {tuple(shape)}, over the limit of {limit} GiB")
    return np.empty((count, *shape), np.uint8)


def decode(file: Path | IO[bytes], name: object) -> Image.Image:
    """An upright RGB image."""
    try:
        with Image.open(file) as image:
            if image.mode.startswith(("I", "F")):
                raise ValueError(f"{name} has more than 8 bits a value: convert it to 8")
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{name} is truncated or not an image ({error})") from None


def read_folder(folder: Path) -> ImageSet:
    """Every image under `folder`, in a fixed random split. Subfolders are classes. All-grey sets get one channel."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if len(paths) < 4:
        raise ValueError(f"{folder} holds {len(paths)} images, and at least 4 are needed")
    width, height = decode(paths[0], paths[0]).size
    images, grey = allocate(folder, len(paths), (height, width, 3)), True
    for i, path in enumerate(paths):
        image = decode(path, path)
        if image.size != (width, height):
            raise ValueError(f"{path} is {image.width}x{image.height} but {paths[0]} is {width}x{height}: use one size")
        images[i] = image
        grey = grey and bool((images[i] == images[i, ..., :1]).all())
    classes, labels = np.unique([str(path.parent) for path in paths], return_inverse=True)
    order, held = np.random.RandomState(42).permutation(len(paths)), held_out(len(paths))
    rows = dict(zip(SPLITS, np.split(order, [-2 * held, -held]), strict=True))
    return ImageSet.cut(images[..., :1] if grey else images, labels if len(classes) > 1 else None, rows)


def binarize(images: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The authors' static binarization: one fixed draw, in which a pixel is 1 with probability value / 256."""
    generator = np.random.RandomState(42)
    return {
        split: np.stack([generator.binomial(1, image / np.float32(256)).astype(np.uint8) for image in images[split]])
        for split in SPLITS
    }
