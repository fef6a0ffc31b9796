"""CelebA (Liu et al. 2015): the central 148x148 pixels of each aligned face, at 64x64."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image
from tqdm import tqdm

from bcde_tf import archives, files
from bcde_tf.data.images.sets import ImageSet, allocate, decode

NAME = "img_align_celeba"
SIZE = 64
CROP = (15, 35, 163, 183)
TOTAL = 202_599
# In file-name order: the official training split, the first 10,000 of its validation split, and its test split.
BOUNDS = {"train": (0, 162_770), "validation": (162_770, 172_770), "test": (182_637, TOTAL)}


def load(folder: Path | None) -> ImageSet:
    """Read the archive or the unpacked images in `folder`, or download them. A part of the set splits in proportion."""
    source = _locate(folder)
    with _faces(source) as (sizes, read):
        if len(sizes) < 30:
            raise ValueError(f"{source} holds {len(sizes)} .jpg files, where CelebA has {TOTAL:,}")
        cache = files.cache_path("celeba", (SIZE, CROP, sorted(sizes.items()))).with_suffix(".npy")
        if cache.exists():
            images = np.load(cache)
        else:
            images = allocate(source, len(sizes), (SIZE, SIZE, 3))
            for i, name in enumerate(tqdm(sorted(sizes), "decoding CelebA", disable=None)):
                face = decode(io.BytesIO(read(name)), f"{name} in {source}")
                if face.size != (178, 218):
                    raise ValueError(f"{name} in {source} is {face.width}x{face.height}; aligned faces are 178x218")
                images[i] = face.crop(CROP).resize((SIZE, SIZE), Image.Resampling.BILINEAR)
            with files.replacing(cache) as partial:
                np.save(partial, images)
    rows = {split: slice(*(bound * len(images) // TOTAL for bound in bounds)) for split, bounds in BOUNDS.items()}
    return ImageSet.cut(images, None, rows)


def _locate(folder: Path | None) -> Path:
    if folder is None:
        from bcde_tf.data.images import catalog

        return catalog.download("celeb_a", [f"{NAME}.zip"])[0]
    for path in (folder / NAME, folder / f"{NAME}.zip"):
        if path.exists():
            return path
    if folder.is_file() or (folder / "000001.jpg").exists():
        return folder
    raise FileNotFoundError(
        f"CelebA is missing: put {NAME}.zip from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, "
        f"or the unpacked folder {NAME}, in {folder}"
    )


@contextlib.contextmanager
def _faces(source: Path) -> Iterator[tuple[dict[str, int], Callable[[str], bytes]]]:
    """Each face's size in bytes by name, and a function that reads one."""

    def is_face(name: str) -> bool:
        return name.endswith(".jpg") and not PurePosixPath(name).name.startswith(".")

    if source.is_dir():
        paths = {path.name: path for path in source.rglob("*.jpg") if is_face(path.name)}
        yield {name: path.stat().st_size for name, path in paths.items()}, lambda name: paths[name].read_bytes()
    else:
        with archives.open_zip(source, "a ZIP archive") as archive:
            members = {PurePosixPath(m.filename).name: m for m in archive.infolist() if is_face(m.filename)}
            yield {name: member.file_size for name, member in members.items()}, lambda name: archive.read(members[name])
