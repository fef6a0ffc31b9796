"""Reading a saved model without running code from the file."""

from typing import Any

import tf_keras

from bcde_tf import archives, files
from bcde_tf.models import bcde, bjde, configs, cvae, ensemble  # noqa: F401 (importing the models registers them)
from bcde_tf.models.base import Storable


def read_model(path: files.PathLike) -> Any:
    path = files.as_path(path)
    name, options = archives.read_model_config(path)
    archives.check_version(path, options.get("format_version"), ensemble.FORMAT_VERSION)
    model_class = tf_keras.saving.get_registered_object(name)
    if not (isinstance(model_class, type) and issubclass(model_class, Storable)):
        raise ValueError(f"{path} holds a {name}, which is not a model of this release of bcde-tf")
    configs.check_config(str(path), options)
    if path.suffix != ".keras":
        raise ValueError(f"{path} is a model, but Keras reads it only under a name that ends in .keras")
    try:
        model = model_class.from_config(options)
        model.load_weights(str(path))
    except (TypeError, ValueError, KeyError, OSError) as error:
        raise ValueError(f"{path} does not hold a whole model: {error}") from None
    return model
