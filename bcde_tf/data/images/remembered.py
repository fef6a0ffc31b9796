"""Images for a model that remembers its task: the ones that it held out, or new ones, prepared as in training."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from bcde_tf.data.images import folders, masks
from bcde_tf.data.images.sets import SPLITS, ImageSet, Sizing, digests
from bcde_tf.data.images.tasks import ImageTask, load_task, make_task

OPTIONS = ("task", "shift", "binarize", "size", "crop", "architecture")


def check_agrees(memory: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse an option that is not what the model was trained with."""
    size = Sizing.of(given["size"], None).size
    given = given | {"size": size and list(size)}
    if isinstance(given["task"], np.ndarray):
        if masks.as_task(given["task"], sizing_of(memory)) != memory["task"]:
            raise ValueError("--mask contradicts the model, which was trained with another: drop it")
        given["task"] = None
    for name in OPTIONS:
        if given[name] and given[name] != memory[name]:
            own = "a mask" if name == "task" and memory[name] not in masks.TASKS else f"{name}={memory[name]}"
            raise ValueError(f"--{name} contradicts the model, which was trained with {own}: drop it")


def held_out_task(memory: dict[str, Any], source: str, data_dir: Path | None) -> ImageTask:
    """A task whose test images the model has not seen. In a folder they are known by their pixels."""
    if not Path(source).is_dir() or (source == memory["source"] and not memory["images"]):
        options = {name: memory[name] for name in OPTIONS}
        if memory["task"] not in masks.TASKS:
            options["task"] = _mask(memory)
        return load_task(source, **options, data_dir=data_dir or memory["data_dir"])
    pictures, known = _read(memory, Path(source)), memory["images"] or dict.fromkeys(SPLITS, "")
    place = {digest: row for row, digest in enumerate(digests(pictures.whole))}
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
    return _task(memory, pictures.images, rows | {"test": rows["test"] or new})


def own_task(memory: dict[str, Any], source: Path) -> tuple[ImageTask, folders.Pictures]:
    """A task whose test images are all those in a file or a folder, and those files."""
    pictures = _read(memory, source)
    return _task(memory | {"shift": "none"}, pictures.images, {"test": range(len(pictures.names))}), pictures


def sizing_of(memory: dict[str, Any]) -> Sizing:
    return Sizing.of(memory["shape"][:2], memory["crop"])


def _mask(memory: dict[str, Any]) -> np.ndarray:
    return masks.mask_of(memory["task"], *memory["shape"][:2])


def _read(memory: dict[str, Any], source: Path) -> folders.Pictures:
    if memory.get("reals"):
        raise ValueError(f"the model was trained on an array of real values, so it cannot read the pixels of {source}")
    pictures = folders.read_pictures(source, sizing_of(memory), _mask(memory))
    return pictures if memory["shape"][2] == 3 else pictures.in_grey()


def _task(memory: dict[str, Any], images: np.ndarray, rows: dict[str, Any]) -> ImageTask:
    """A task needs every split, so one that the folder lacks is filled up with a test image."""
    filler = [rows["test"][0]] * 2
    rows = {
        split: np.array(rows[split] if split == "test" or len(rows.get(split, ())) > 1 else filler) for split in SPLITS
    }
    return make_task(ImageSet.cut(images, None, rows), memory)
