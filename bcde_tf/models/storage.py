"""Reading a saved model without running code from the file."""

import json
from typing import Any

import tf_keras

from bcde_tf import files
from bcde_tf.models import bcde, bjde, configs, cvae  # noqa: F401 (importing the models registers them)
from bcde_tf.models.base import FORMAT_VERSION, Storable


def load_model(path: files.PathLike) -> Any:
    """Read a file that `model.save` wrote. The classes of your own layers must be imported first."""
    path = files.as_path(path)
    with files.open_zip(path, "a .keras model") as archive:
        # Keras would unpickle weights that are stored in another way.
        if set(archive.namelist()) != {"config.json", "metadata.json", "model.weights.h5"}:
            raise ValueError(f"{path} is an archive, but not a bcde-tf model")
        if damaged := archive.testzip():
            raise ValueError(f"{path} is damaged: {damaged} fails its checksum")
        stored = archive.read("config.json")
    try:
        config = json.loads(stored)
        name, options = config["registered_name"], config["config"]
        version = options.get("format_version")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ValueError(f"{path} is not a bcde-tf model: its config.json is not a Keras config") from None
    files.check_version(path, version, FORMAT_VERSION)
    model_class = tf_keras.saving.get_registered_object(str(name))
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
