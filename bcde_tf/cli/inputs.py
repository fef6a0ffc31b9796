"""From the command's data argument to arrays."""

import argparse
import contextlib
import sys
from pathlib import Path

import numpy as np

from bcde_tf import files
from bcde_tf.data.container import SemiSupervisedData
from bcde_tf.data.tasks import ImageTask, load_task
from bcde_tf.runtime import import_quietly

ARRAYS = ("x", "y", "x_unlabeled", "y_unlabeled")
TASK_OPTIONS = ("task", "n_labeled", "shift", "binarize", "data_dir")


def read(arguments: argparse.Namespace, needed: tuple[str, ...]) -> ImageTask | dict[str, np.ndarray]:
    """An image task, or the arrays of an .npz file."""
    path = Path(arguments.data)
    options = {name: getattr(arguments, name) for name in TASK_OPTIONS}
    if path.is_dir() or not (path.is_file() or path.suffix[1:2].isalpha()):
        if not path.is_dir() and arguments.data not in ("mnist", "svhn", "celeba"):
            import_quietly()
        # tensorflow-datasets reports on standard output, which is for results.
        with contextlib.redirect_stdout(sys.stderr):
            return load_task(arguments.data, **options, seed=arguments.seed)
    if given := [name for name, value in options.items() if value]:
        raise ValueError(f"--{given[0].replace('_', '-')} is for image tasks, not for {path}")
    return read_npz(path, needed)


def read_npz(path: Path, needed: tuple[str, ...]) -> dict[str, np.ndarray]:
    with files.open_zip(path, "an .npz file, as numpy.savez writes"), np.load(path, allow_pickle=False) as stored:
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
    unpaired_x, unpaired_y = found.get("x_unlabeled"), found.get("y_unlabeled")
    return SemiSupervisedData(
        found["x"], found["y"], x_unlabeled=unpaired_x, y_unlabeled=unpaired_y, seed=arguments.seed
    )


def test_arrays(found: ImageTask | dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return dict(zip("xy", found.test or (), strict=True)) if isinstance(found, ImageTask) else found
