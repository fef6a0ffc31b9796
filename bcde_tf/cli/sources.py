"""The rows that a trained model is asked about, and where its answers go.

A table and arrays answer to the same calls.
"""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bcde_tf import files
from bcde_tf.cli import inputs
from bcde_tf.data.images.tasks import ImageTask

if TYPE_CHECKING:
    from bcde_tf.predictive.distribution import PredictiveDistribution


class Source(Protocol):
    """It finds what is wrong with the input when it is opened, before TensorFlow loads."""

    x: Any
    y: Any

    def output(self, stem: str, rows_for_each: int = 1) -> Path:
        """The checked `--out`, which is by default `stem` in the source's own format."""

    def write_predictions(self, distribution: "PredictiveDistribution", out: Path) -> inputs.Result: ...

    def write_samples(self, samples: np.ndarray, out: Path) -> inputs.Result:
        """`samples` are (count, rows, ...)."""

    def errors(self, model: Any) -> inputs.Result:
        """What `evaluate` says beside the loss."""


def open_source(arguments: Namespace, with_y: bool) -> Source:
    """With `with_y`, it holds only rows that have a target."""
    if inputs.is_table(arguments):
        from bcde_tf.cli.tables import TableSource  # It needs pandas.

        return TableSource(arguments, with_y)
    return ArraySource(arguments, with_y)


class ArraySource:
    """The arrays of an .npz file, or the test images of a task."""

    def __init__(self, arguments: Namespace, with_y: bool) -> None:
        inputs.refuse(arguments, ("above", "encoding", "plot"), "is for tables")
        self._arguments = arguments
        found = inputs.read(arguments, ("x", "y") if with_y else ("x",))
        self.task = found if isinstance(found, ImageTask) else None
        arrays = inputs.test_arrays(found)
        self.x, self.y = arrays["x"], arrays.get("y")
        if with_y and not len(self.x):
            raise ValueError(f"{arguments.data} holds no pairs")

    def output(self, stem: str, rows_for_each: int = 1) -> Path:
        out = self._arguments.out or Path(f"{stem}.npz")
        if out.suffix != ".npz" and not (out.suffix == ".png" and self.task):
            raise ValueError(f"--out must end in .npz or, for an image task, in .png, unlike {out}")
        files.check_not_input(out, Path(self._arguments.data))
        return out

    def write_predictions(self, distribution: "PredictiveDistribution", out: Path) -> inputs.Result:
        with files.replacing(out) as partial:
            np.savez(partial, mean=distribution.mean(), quantiles=distribution.quantile(self._arguments.quantiles))
        return {"rows": len(self.x)}

    def write_samples(self, samples: np.ndarray, out: Path) -> inputs.Result:
        with files.replacing(out) as partial:
            np.savez(partial, samples=samples)
        return {}

    def errors(self, model: Any) -> inputs.Result:
        return {}
