"""Reading any saved model."""

from typing import Any

from bcde_tf import files
from bcde_tf.estimator.estimator import DensityEstimator
from bcde_tf.estimator.storage.file import from_ensemble
from bcde_tf.models.ensemble import Ensemble
from bcde_tf.models.storage import read_model


def load_model(path: files.PathLike) -> Any:
    """Read a file that `save` wrote, and run no code from it. The classes of your own layers must be imported first."""
    model = read_model(path)
    if not isinstance(model, Ensemble):
        return model
    try:
        return DensityEstimator.from_fitted(from_ensemble(model))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} does not hold a whole estimator: {error!r}") from None
