"""From the command's arguments to arrays and models."""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import bcde_tf
from bcde_tf import archives, files
from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.data.images import masks, remembered
from bcde_tf.data.images.tasks import ImageTask, load_task
from bcde_tf.runtime import import_quietly, start_tensorflow

Result = dict[str, Any]
"""What a command gives: plain values by name."""
ARRAYS = ("x", "y", "x_unlabeled", "y_unlabeled")
TASK_OPTIONS = (*remembered.OPTIONS, "mask", "n_labeled", "data_dir")


def is_images(data: str) -> bool:
    path = Path(data)
    return path.is_dir() or not (path.is_file() or path.suffix[1:2].isalpha())


def is_table(arguments: argparse.Namespace) -> bool:
    path = Path(arguments.data)
    return bool(getattr(arguments, "target", None)) or (files.table_kind(path) is not None and not path.is_dir())


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def loss(log_probs: np.ndarray) -> float:
    return -float(np.mean(log_probs, dtype=np.float64))


def refuse(arguments: argparse.Namespace, names: tuple[str, ...], why: str) -> None:
    """Refuse the first of these flags that was given."""
    for name in names:
        if (value := getattr(arguments, name, None)) is not None and value is not False and value != []:
            raise ValueError(f"--{name.replace('_', '-')} {why}")


def read(arguments: argparse.Namespace, needed: tuple[str, ...]) -> ImageTask | dict[str, np.ndarray]:
    """An image task, or the arrays of an .npz file."""
    path = Path(arguments.data)
    if not is_images(arguments.data):
        refuse(arguments, TASK_OPTIONS, f"is for image tasks, not for {path}")
        return read_npz(path, needed)
    options = {name: getattr(arguments, name) for name in TASK_OPTIONS}
    if mask := options.pop("mask"):
        refuse(arguments, ("task",), "and --mask each say what is hidden: give only one of them")
        options["task"] = masks.read_mask(mask)
    if memory := "model" in arguments and notes(arguments.model).get("images_task"):
        remembered.check_agrees(memory, options)
    if not path.is_dir() and arguments.data not in ("mnist", "svhn", "celeba"):
        if path.is_absolute() or arguments.data.startswith(".") or (len(path.parts) > 1 and path.parent.is_dir()):
            raise FileNotFoundError(f"there is no file or folder {path}")
        import_quietly()
    # tensorflow-datasets reports on standard output, which is for results.
    with contextlib.redirect_stdout(sys.stderr):
        if memory:
            return remembered.held_out_task(memory, arguments.data, arguments.data_dir)
        return load_task(arguments.data, **options, seed=arguments.seed)


def read_npz(path: Path, needed: tuple[str, ...]) -> dict[str, np.ndarray]:
    with archives.open_zip(path, "an .npz file, as numpy.savez writes"), np.load(path, allow_pickle=False) as stored:
        # An unknown name is refused, or a misspelt x_unlabelled would be left out in silence.
        if not set(needed) <= set(stored) <= set(ARRAYS):
            optional = ", ".join(name for name in ARRAYS if name not in needed)
            raise ValueError(f"{path} holds {sorted(stored)}; it needs {' and '.join(needed)}, and may have {optional}")
        arrays = {}
        for name in stored:
            try:
                arrays[name] = stored[name]
            except ValueError as error:
                raise ValueError(f"{name} in {path} is not a plain array of numbers ({error})") from None
    return arrays


def training_data(arguments: argparse.Namespace) -> SemiSupervisedData:
    found = read(arguments, ("x", "y"))
    if isinstance(found, ImageTask):
        return found
    unpaired = {name: found.get(name) for name in ("x_unlabeled", "y_unlabeled")}
    options: dict[str, Any] = unpaired | {"keep_wild": arguments.keep_wild, "seed": arguments.seed}
    return SemiSupervisedData(found["x"], found["y"], **options)


def test_arrays(found: ImageTask | dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return dict(zip("xy", found.test or (), strict=True)) if isinstance(found, ImageTask) else found


def notes(model: Path) -> dict[str, Any]:
    """What a model file says of its data, without TensorFlow."""
    try:
        return dict(json.loads(archives.read_model_config(model)[1].get("notes") or "{}"))
    except (TypeError, json.JSONDecodeError):
        raise ValueError(f"{model} does not hold a whole model: its notes are damaged") from None


def is_estimator(model: object) -> bool:
    return hasattr(model, "report_")


def load(path: Path) -> Any:
    start_tensorflow()
    model = bcde_tf.load_model(path)
    if isinstance(model, bcde_tf.BJDE):
        raise ValueError(f"{path} holds a joint model, and the command needs one of p(y | x)")
    return model
