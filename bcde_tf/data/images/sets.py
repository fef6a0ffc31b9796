"""Sets of images: decoding, sizing and binarizing."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from PIL import Image, ImageFile, ImageOps

from bcde_tf import checks
from bcde_tf.archives import MAX_UNPACKED_BYTES

SPLITS = ("train", "validation", "test")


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


@dataclasses.dataclass(frozen=True)
class Sizing:
    """How images of any size get one size.

    Attributes:
        size: (height, width), or None to leave it.
        crop: True cuts out the largest centre of that shape, and a number the central square with that side in pixels.
    """

    size: tuple[int, int] | None = None
    crop: bool | int = False

    @classmethod
    def of(cls, size: Any, crop: Any) -> Self:
        if size is not None:
            sides = list(size) if isinstance(size, tuple | list) and len(size) == 2 else [size, size]
            size = tuple(checks.integer("size", side, 2, 4096) for side in sides)
        if crop is True and size is None:
            raise ValueError("crop needs a size, or the side of the square to keep")
        return cls(size, bool(crop) if crop is None or isinstance(crop, bool) else checks.integer("crop", crop, 2))

    def apply(self, image: Image.Image, name: object) -> Image.Image:
        if not isinstance(self.crop, bool):
            if min(image.size) < self.crop:
                raise ValueError(f"{name} is {image.width}x{image.height}, too small to crop {self.crop} pixels from")
            left, top = ((side - self.crop) // 2 for side in image.size)
            image = image.crop((left, top, left + self.crop, top + self.crop))
        if self.size is None or self.size[::-1] == image.size:
            return image
        return ImageOps.fit(image, self.size[::-1]) if self.crop is True else image.resize(self.size[::-1])

    def apply_to_set(self, found: ImageSet, name: object) -> ImageSet:
        def resized(images: np.ndarray) -> np.ndarray:
            done = np.array([self.apply(Image.fromarray(i[..., 0] if i.shape[2] == 1 else i), name) for i in images])
            return done.reshape(*done.shape[:3], -1)

        if self == Sizing():
            return found
        return ImageSet({split: resized(images) for split, images in found.images.items()}, found.labels)


@contextlib.contextmanager
def opened(file: Path | IO[bytes], name: object) -> Iterator[ImageFile.ImageFile]:
    try:
        # Opened by its path, a TIFF that lies on its side is scrambled by Pillow.
        with file.open("rb") if isinstance(file, Path) else file as stream, Image.open(stream) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{name} is truncated or not an image ({error})") from None


def upright(image: Image.Image, name: object) -> Image.Image:
    """In RGB. A transparent ground becomes white, or black under a white drawing."""
    if image.mode.startswith(("I", "F")):
        raise ValueError(f"{name} has more than 8 bits a value: convert it to 8")
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        pixels = np.asarray(image := image.convert("RGBA"))
        ground = "black" if (pixels[pixels[..., 3] > 0] > 200)[:, :3].all() and pixels[..., 3].any() else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
    return image.convert("RGB")


def decode(file: Path | IO[bytes], name: object) -> Image.Image:
    with opened(file, name) as image:
        return upright(image, name)


def digests(images: np.ndarray) -> list[str]:
    """A short hash of each image's pixels."""
    return [hashlib.sha256(image.tobytes()).hexdigest()[:12] for image in images]


def binarize(images: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The authors' static binarization: one fixed draw, in which a pixel is 1 with probability value / 256."""
    if all(part.max() <= 1 for part in images.values()):
        return dict(images)
    generator = np.random.RandomState(42)
    return {
        split: np.stack([generator.binomial(1, image / np.float32(256)).astype(np.uint8) for image in images[split]])
        for split in SPLITS
    }
