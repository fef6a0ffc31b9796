"""Reading a folder of images as its owner means it, and saying what is left out."""

import collections
import dataclasses
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from bcde_tf.data.images import splitting
from bcde_tf.data.images.sets import ImageSet, Sizing, allocate, digests, opened, upright

SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"}
SUFFIXES |= {".tif", ".tiff", ".webp"}
SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_FOLDERS |= dict.fromkeys(("val", "valid", "validation"), "validation")
SIGNATURE = {"Software": "bcde-tf"}
"""In the pictures that we write, so that they never become training data."""


class Page(NamedTuple):
    """A file, and which of its images."""

    path: Path
    number: int


@dataclasses.dataclass(frozen=True)
class Pictures:
    """RGB images, (n, height, width, 3), and the file of each within its folder.

    Attributes:
        whole: The same, resized with no regard to a mask. An image is known by the hash of these pixels.
    """

    images: np.ndarray
    whole: np.ndarray
    names: list[Path]
    pages: list[Page]

    def in_grey(self) -> "Pictures":
        def grey(images: np.ndarray) -> np.ndarray:
            return np.array([Image.fromarray(image).convert("L") for image in images])[..., None]

        return Pictures(grey(self.images), grey(self.whole), self.names, self.pages)


def walk(folder: Path) -> list[Path]:
    """Every file that is not hidden or in a run's directory. Links are followed, but no folder is read twice."""
    found, seen, root = [], set(), folder.resolve()
    for place, folders, names in os.walk(folder, followlinks=True):
        real = Path(place).resolve()
        if real in seen or (real != root and ("checkpoint.npz" in names or real in root.parents)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(place, name) for name in names if not name.startswith(".")]
    return sorted(found)


def holds_images(folder: Path) -> bool:
    return any(path.suffix.lower() in SUFFIXES for path in walk(folder))


def read_pictures(source: Path, sizing: Sizing, mask: np.ndarray | None) -> Pictures:
    """One file, or all under a folder.

    Each page of a TIFF is an image. `mask` is that of the new size, if there is one.
    """
    notes: dict[str, list[Path]] = collections.defaultdict(list)
    images: list[np.ndarray] = []
    whole, names, pages = [], [], []
    paths = walk(source) if source.is_dir() else [source]
    for path in paths:
        for number, original in enumerate(_pages(path, notes)):
            image = sizing.resized(original, path)
            if not images:
                allocate(source, sum(path.suffix.lower() in SUFFIXES for path in paths), (*image.size, 3))
                first, size = path, image.size
            if image.size != size:
                raise ValueError(
                    f"{path} is {image.width}x{image.height} but {first} is {size[0]}x{size[1]}: "
                    "use one size, or give --size (size= in Python)"
                )
            whole.append(np.asarray(image))
            images.append(whole[-1] if mask is None else sizing.without_leak(original, image, mask))
            name = path.relative_to(source if source.is_dir() else source.parent)
            names.append(name.with_stem(f"{name.stem}-page{number + 1}") if number else name)
            pages.append(Page(path, number))
    for note, concerned in notes.items():
        warnings.warn(f"{len(concerned):,} files, such as {concerned[0]}, {note}", stacklevel=2)
    if not images:
        raise ValueError(f"{source} holds 0 images")
    stacked = np.stack(images)
    return Pictures(stacked, stacked if mask is None else np.stack(whole), names, pages)


def read_page(page: Page) -> Image.Image:
    """At its own size."""
    with opened(page.path, page.path) as image:
        image.seek(page.number)
        return upright(image, page.path)


def _pages(path: Path, notes: dict[str, list[Path]]) -> Iterator[Image.Image]:
    if path.suffix.lower() not in SUFFIXES:
        notes["are in no image format that can be read, and are left out"].append(path)
        return
    with opened(path, path) as image:
        if image.info.get("Software") == SIGNATURE["Software"]:
            notes["are pictures that bcde-tf drew, and are left out"].append(path)
            return
        if ";16" in str(image.tile) and image.mode.startswith(("RGB", "LA")):
            notes["have 16 bits a value, of which the upper 8 are kept"].append(path)
        frames = getattr(image, "n_frames", 1)
        if frames > 1 and image.format not in ("TIFF", "MPO"):
            notes["are animations, of which the first frame is kept"].append(path)
        for page in range(frames if image.format == "TIFF" else 1):
            image.seek(page)
            yield upright(image, path)


def read_folder(folder: Path, sizing: Sizing, mask: np.ndarray | None) -> tuple[ImageSet, dict[str, list[str]]]:
    """The images, and their hashes by split.

    Subfolders named train, val or test are those splits, and others are classes. All-grey sets get one channel.
    """
    pictures = read_pictures(folder, sizing, mask)
    if len(pictures.names) < 4:
        raise ValueError(f"{folder} holds {len(pictures.names)} images, and at least 4 are needed")
    if all((image == image[..., :1]).all() for image in pictures.whole):
        pictures = pictures.in_grey()
    places = [name.parent.parts for name in pictures.names]
    marked = np.array([next(filter(None, (SPLIT_FOLDERS.get(p.lower()) for p in place)), "train") for place in places])
    rows = splitting.split(folder, pictures.whole, marked)
    classes = [str(Path(*(part for part in place if part.lower() not in SPLIT_FOLDERS))) for place in places]
    distinct, labels = np.unique(classes, return_inverse=True)
    found = ImageSet.cut(pictures.images, labels if len(distinct) > 1 else None, rows)
    return found, {name: digests(pictures.whole[index]) for name, index in rows.items()}
