"""Street View House Numbers (Netzer et al. 2011), without the extra split."""

import zlib
from pathlib import Path

import numpy as np
import scipy.io

from bcde_tf import archives
from bcde_tf.data.images.sets import ImageSet, held_out

FILES = ("train_32x32.mat", "test_32x32.mat")


def load(folder: Path | None) -> ImageSet:
    """Read the two files in `folder`, or download them. The last 10,000 training images are for validation."""
    if folder is None:
        from bcde_tf.data.images import catalog

        paths = catalog.download("svhn_cropped", FILES)
    else:
        paths = [folder / name for name in FILES]
        if missing := [path.name for path in paths if not path.is_file()]:
            raise FileNotFoundError(
                f"SVHN is missing: put {' and '.join(missing)} from http://ufldl.stanford.edu/housenumbers/ in {folder}"
            )
    (train, train_labels), (test, test_labels) = map(_read, paths)
    end = len(train) - held_out(len(train))
    return ImageSet(
        {"train": train[:end], "validation": train[end:], "test": test},
        {"train": train_labels[:end], "validation": train_labels[end:], "test": test_labels},
    )


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    archives.check_signature(path, b"MATLAB", "a MATLAB file")
    try:
        stored = scipy.io.loadmat(path, appendmat=False)
    except (OSError, ValueError, IndexError, TypeError, zlib.error, scipy.io.matlab.MatReadError) as error:
        raise ValueError(f"{path} is truncated or damaged ({error})") from None
    images, labels = stored.get("X", np.empty(0)), stored.get("y", np.empty(0)).ravel()
    if images.shape != (32, 32, 3, len(labels)) or images.dtype != np.uint8:
        raise ValueError(f"{path} is not SVHN's cropped digits: it needs a uint8 X (32, 32, 3, n) and a y (n, 1)")
    return np.ascontiguousarray(np.moveaxis(images, -1, 0)), labels.astype(np.int64) % 10
