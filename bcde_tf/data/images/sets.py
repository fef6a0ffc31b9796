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
from bcde_tf.data import supports

SPLITS = ("train", "validation", "test")
BICUBIC = Image.Resampling.BICUBIC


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


def as_images(given: np.ndarray) -> np.ndarray:
    """A user's array, as (n, height, width, channels). Whole numbers from 0 to 255 become bytes."""
    images = checks.as_rows("source", given)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or len(images) < 4:
        shapes = "(n, height, width) or (n, height, width, 1 or 3), with n of at least 4"
        raise ValueError(f"an array of images must have the shape {shapes}, not {given.shape}")
    return images if supports.infer_one([images]) == "real" else images.astype(np.uint8, copy=False)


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

    def resized(self, image: Image.Image, name: object, resample: Image.Resampling = BICUBIC) -> Image.Image:
        if not isinstance(self.crop, bool):
            image = image.crop(self._kept(image, name))
        if self.size is None or self.size[::-1] == image.size:
            return image
        if self.crop is True:
            return ImageOps.fit(image, self.size[::-1], resample)
        return image.resize(self.size[::-1], resample)

    def without_leak(self, image: Image.Image, resized: Image.Image, mask: np.ndarray) -> np.ndarray:
        """The pixels of `resized`, which blurs y into the edge of x.

        There they become means of x's own pixels alone.
        """
        if resized.size == image.size:
            return np.asarray(resized)
        hidden = np.asarray(self._hidden(mask, image)) > 0

        def resize(values: np.ndarray) -> np.ndarray:
            return np.asarray(self.resized(Image.fromarray(values.astype(np.float32)), ""))

        weight_of_y = resize(hidden)
        tainted = mask & (weight_of_y != 0)
        weight_of_x = np.maximum(1 - weight_of_y[tainted], 1e-3)
        pixels = np.atleast_3d(np.array(resized))
        for channel, band in enumerate(image.split()):
            mean = resize(np.where(hidden, 0, np.asarray(band)))[tainted] / weight_of_x
            pixels[tainted, channel] = np.round(mean).clip(0, 255)
        return pixels if image.mode == "RGB" else pixels[..., 0]

    def pasted(self, completion: Image.Image, mask: np.ndarray, original: Image.Image) -> Image.Image:
        """The original, with the completion, enlarged, in the part that `mask` hides."""
        left, top, right, bottom = self._kept(original, "")
        result = original.copy()
        result.paste(completion.resize((right - left, bottom - top)), (left, top))
        result = Image.composite(result, original, self._hidden(mask, original))
        is_grey = (np.asarray(result) == np.asarray(result)[..., :1]).all()
        return result.convert("L") if is_grey and completion.mode == "L" else result

    def _hidden(self, mask: np.ndarray, image: Image.Image) -> Image.Image:
        """At the image's own size, white where it is y."""
        left, top, right, bottom = self._kept(image, "")
        inside = Image.fromarray(np.where(mask, 0, 255).astype(np.uint8))
        hidden = Image.new("L", image.size)
        hidden.paste(inside.resize((right - left, bottom - top), Image.Resampling.NEAREST), (left, top))
        return hidden

    def _kept(self, image: Image.Image, name: object) -> tuple[int, int, int, int]:
        """The box that the crop keeps."""
        width, height = image.size
        if not isinstance(self.crop, bool):
            if min(image.size) < self.crop:
                raise ValueError(f"{name} is {image.width}x{image.height}, too small to crop {self.crop} pixels from")
            width = height = self.crop
        elif self.crop and self.size:
            aspect = self.size[1] / self.size[0]
            width, height = min(width, round(height * aspect)), min(height, round(width / aspect))
        left, top = (image.width - width) // 2, (image.height - height) // 2
        return left, top, left + max(width, 1), top + max(height, 1)

    def apply_to_images(self, images: np.ndarray, name: object, mask: np.ndarray | None) -> np.ndarray:
        """`mask` is that of the new size, if there is one."""
        if self == Sizing():
            return images
        done = []
        for pixels in images:
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            resized = self.resized(image, name)
            done.append(np.asarray(resized) if mask is None else self.without_leak(image, resized, mask))
        return np.reshape(done, (len(done), *done[0].shape[:2], -1))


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
