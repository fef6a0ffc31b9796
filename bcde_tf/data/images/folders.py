"""Reading a folder of images as its owner means it, and saying what is left out."""

import collections
import dataclasses
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from bcde_tf.data.images.sets import SPLITS, ImageSet, Sizing, allocate, held_out, opened, upright

SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"}
SUFFIXES |= {".tif", ".tiff", ".webp"}
SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_FOLDERS |= dict.fromkeys(("val", "valid", "validation"), "validation")
SIGNATURE = {"Software": "bcde-tf"}
"""In the pictures that we write, so that they never become training data."""


@dataclasses.dataclass(frozen=True)
class Pictures:
    """RGB images, (n, height, width, 3), and the file of each within its folder."""

    images: np.ndarray
    names: list[Path]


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


def read_pictures(source: Path, sizing: Sizing) -> Pictures:
    """One file, or all under a folder. Each page of a TIFF is an image."""
    notes: dict[str, list[Path]] = collections.defaultdict(list)
    images: list[np.ndarray] = []
    paths, names = walk(source) if source.is_dir() else [source], []
    for path in paths:
        for page, image in enumerate(_pages(path, sizing, notes)):
            if not images:
                allocate(source, sum(path.suffix.lower() in SUFFIXES for path in paths), (*image.size, 3))
                first, size = path, image.size
            if image.size != size:
                raise ValueError(
                    f"{path} is {image.width}x{image.height} but {first} is {size[0]}x{size[1]}: "
                    "use one size, or give --size (size= in Python)"
                )
            name = path.relative_to(source if source.is_dir() else source.parent)
            images.append(np.asarray(image))
            names.append(name.with_stem(f"{name.stem}-page{page + 1}") if page else name)
    for note, concerned in notes.items():
        warnings.warn(f"{len(concerned):,} files, such as {concerned[0]}, {note}", stacklevel=2)
    if not images:
        raise ValueError(f"{source} holds 0 images")
    return Pictures(np.stack(images), names)


def _pages(path: Path, sizing: Sizing, notes: dict[str, list[Path]]) -> Iterator[Image.Image]:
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
            yield sizing.apply(upright(image, path), path)


def read_folder(folder: Path, sizing: Sizing) -> ImageSet:
    """Subfolders named train, val or test are those splits, and others are classes. All-grey sets get one channel."""
    pictures = read_pictures(folder, sizing)
    if len(pictures.names) < 4:
        raise ValueError(f"{folder} holds {len(pictures.names)} images, and at least 4 are needed")
    places = [name.parent.parts for name in pictures.names]
    marked = np.array([next(filter(None, (SPLIT_FOLDERS.get(p.lower()) for p in place)), "train") for place in places])
    classes = [str(Path(*(part for part in place if part.lower() not in SPLIT_FOLDERS))) for place in places]
    rows = {split: np.flatnonzero(marked == split) for split in SPLITS}
    if len(rows["train"]) == 0:
        rows = dict.fromkeys(SPLITS, rows["train"]) | {"train": np.arange(len(places))}
    rows["train"], held = np.random.RandomState(42).permutation(rows["train"]), held_out(len(rows["train"]))
    for split in ("test", "validation"):
        if not len(rows[split]):
            rows["train"], rows[split] = np.split(rows["train"], [-held])
    if len(rows["train"]) < 2:
        raise ValueError(f"{folder} leaves {len(rows['train'])} images to train on, and at least 2 are needed")
    grey = all((image == image[..., :1]).all() for image in pictures.images)
    distinct, labels = np.unique(classes, return_inverse=True)
    return ImageSet.cut(
        pictures.images[..., :1] if grey else pictures.images, labels if len(distinct) > 1 else None, rows
    )
