"""Layers and likelihoods as plain Keras configs that name no code beyond Keras's own and registered classes."""

import json
from typing import Any

import tf_keras

_MODULES = {"layers", "initializers", "regularizers", "constraints"}
_MODELS = {"Sequential", "Functional"}
_MARKERS = {"__tuple__", "__numpy__", "__tensor__"}
_CODE_CARRIERS = ("Lambda", "TFSMLayer", "TorchModuleWrapper")


def to_config(name: str, value: Any) -> dict[str, Any]:
    """Serialise a user's layer or likelihood, and refuse now what could not be loaded later."""
    try:
        config: dict[str, Any] = json.loads(json.dumps(tf_keras.saving.serialize_keras_object(value)))
    except (NotImplementedError, TypeError) as error:
        raise ValueError(f"{name} has no plain config; give its class a get_config method ({error})") from None
    check_config(name, config)
    return config


def check_config(name: str, config: Any) -> None:
    """Keras's safe mode still imports any module that a config names, so only known classes pass."""
    if isinstance(config, dict):
        if ("class_name" in config or "module" in config) and not _is_known(config):
            what = config["config"] if config.get("class_name") == "function" else config.get("class_name")
            raise ValueError(
                f"{name} uses {str(what)[:80]}, which is neither a stock tf_keras class nor registered with "
                "tf_keras.saving.register_keras_serializable. Import your own layers first; Lambda is not supported"
            )
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            check_config(name, item)


def _is_known(config: dict[str, Any]) -> bool:
    class_name = str(config.get("class_name"))
    registered = config.get("config") if class_name == "function" else config.get("registered_name")
    if class_name in _MARKERS:
        return "module" not in config
    if isinstance(registered, str) and tf_keras.saving.get_registered_object(registered):
        return True
    package, _, module = str(config.get("module", "keras.layers")).partition(".")
    if package not in ("keras", "tf_keras") or any(word in class_name for word in _CODE_CARRIERS):
        return False
    if class_name in _MODELS:
        return module in ("", "src.engine.functional", "layers")
    return module in _MODULES and isinstance(getattr(getattr(tf_keras, module), class_name, None), type)
