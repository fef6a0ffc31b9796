"""Images for a model that remembers its task: the ones that it held out, or new ones, prepared as in training."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bcde_tf.data.images import folders
from bcde_tf.data.images.sets import SPLITS, ImageSet, Sizing, digests
from bcde_tf.data.images.tasks import ImageTask, load_task, make_task

OPTIONS = ("task", "shift", "binarize", "size", "crop", "architecture")


def check_agrees(memory: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse an option that is not what the model was trained with."""
    size = Sizing.of(given["size"], None).size
    given = given | {"size": size and list(size)}
    for name in OPTIONS:
        if given[name] and given[name] != memory[name]:
            raise ValueError(f"--{name} contradicts the model, which was trained with {name}={memory[name]}: drop it")


def held_out_task(memory: dict[str, Any], source: str, data_dir: Path | None) -> ImageTask:
    """A task whose test images the model has not seen. In a folder they are known by their pixels."""
    if not Path(source).is_dir() or (source == memory["source"] and not memory["images"]):
        return load_task(source, **{name: memory[name] for name in OPTIONS}, data_dir=data_dir or memory["data_dir"])
    images, known = _read(memory, Path(source)).images, memory["images"] or dict.fromkeys(SPLITS, "")
    place = {digest: row for row, digest in enumerate(digests(images))}
    rows = {split: [place[digest] for digest in known[split].split() if digest in place] for split in SPLITS}
    new = sorted(set(place.values()).difference(*rows.values()))
    if not rows["test"] and not new:
        raise ValueError(f"the model was trained on every image in {source}")
    if rows["test"] and (new or len(rows["test"]) < len(known["test"].split())):
        warnings.warn(
            f"Of the {len(known['test'].split())} images that training held out, {len(rows['test'])} are in {source} "
            f"and are used. {len(new)} new ones are not: to score those, give a folder with them alone",
            stacklevel=2,
        )
    return _task(memory, images, rows | {"test": rows["test"] or new})


def own_task(memory: dict[str, Any], source: Path) -> tuple[ImageTask, list[Path]]:
    """A task whose test images are all those in a file or a folder, and their names."""
    pictures = _read(memory, source)
    return _task(memory | {"shift": "none"}, pictures.images, {"test": range(len(pictures.names))}), pictures.names


def _read(memory: dict[str, Any], source: Path) -> folders.Pictures:
    height, width, channels = memory["shape"]
    pictures = folders.read_pictures(source, Sizing.of([height, width], memory["crop"]))
    if channels == 3:
        return pictures
    grey = np.array([Image.fromarray(image).convert("L") for image in pictures.images])
    return folders.Pictures(grey[..., None], pictures.names)


def _task(memory: dict[str, Any], images: np.ndarray, rows: dict[str, Any]) -> ImageTask:
    """A task needs every split, so one that the folder lacks is filled up with a test image."""
    filler = [rows["test"][0]] * 2
    rows = {
        split: np.array(rows[split] if split == "test" or len(rows.get(split, ())) > 1 else filler) for split in SPLITS
    }
    return make_task(ImageSet.cut(images, None, rows), memory)
