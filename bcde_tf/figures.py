"""Saving a figure, with the mark that keeps it out of training data."""

from matplotlib.figure import Figure

from bcde_tf import files
from bcde_tf.data.images.folders import SIGNATURE

DPI = 150


def saved(figure: Figure, path: files.PathLike | None) -> Figure:
    if path is not None:
        path = files.as_path(path)
        figure.savefig(path, dpi=DPI, metadata=SIGNATURE if path.suffix.lower() == ".png" else None)
    return figure
