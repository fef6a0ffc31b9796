"""Layers and likelihoods as plain Keras configs that name no code beyond Keras's own and registered classes."""

import json
from typing import Any

import tf_keras

_MODULES = {"layers", "initializers", "regularizers", "constraints"}
_MODELS = {"Sequential", "Functional"}
_MARKERS = {"__tuple__", "__numpy__", "__tensor__"}
_OPERATION_LAYERS = {"TFOpLambda", "SlicingOpLambda"}
_OPERATIONS_BY_PREFIX = {
    "": """broadcast_to cast clip_by_value concat einsum expand_dims identity norm ones_like pad repeat reshape reverse
        roll split stack stop_gradient tensordot tile unstack where zeros_like""",
    "__operators__.": "add eq getitem ne",
    "compat.v1.": "gather norm pad shape squeeze transpose",
    "image.": "resize",
    "linalg.": "matmul matvec",
    "math.": """abs add add_n cos cumsum divide erf exp floor greater greater_equal l2_normalize less less_equal log
        log1p maximum minimum multiply negative pow rsqrt sigmoid sign sin softplus sqrt square subtract tanh
        truediv""",
    "math.reduce_": "logsumexp max mean min prod std sum variance",
    "nn.": "elu gelu leaky_relu log_softmax relu relu6 selu silu softmax",
}
_OPERATIONS = {prefix + name for prefix, names in _OPERATIONS_BY_PREFIX.items() for name in names.split()}
"""Arithmetic in a functional model is stored as the name of a TensorFlow function. These only compute."""
_CODE_CARRIERS = ("Lambda", "TFSMLayer", "TorchModuleWrapper")
# Libraries that fill Keras's registry when they are imported, without the user's asking.
_LIBRARIES = ("tensorflow", "tf_keras.", "keras.")


def to_config(name: str, value: Any) -> Any:
    """Serialise a user's layer or likelihoods, and refuse now what could not be loaded later."""
    if isinstance(value, tuple):
        return [to_config(name, each) for each in value]
    try:
        config = json.loads(json.dumps(tf_keras.saving.serialize_keras_object(value)))
    except (NotImplementedError, TypeError) as error:
        raise ValueError(f"{name} has no plain config; give its class a get_config method ({error})") from None
    check_config(name, config)
    return config


def check_config(name: str, config: Any) -> None:
    """Keras's safe mode still imports any module that a config names, and builds any registered class."""
    if isinstance(config, dict):
        if ("class_name" in config or "module" in config) and not _is_known(config):
            if config.get("class_name") in _OPERATION_LAYERS:
                raise ValueError(
                    f"{name} uses the operation tf.{str(_operation(config))[:80]}, which is not among those that a "
                    "file may name: put it in a registered layer of your own"
                )
            what = config.get("config") if config.get("class_name") == "function" else config.get("class_name")
            raise ValueError(
                f"{name} uses {str(what)[:80]}, which is neither a stock tf_keras class nor registered by your program "
                "with register_keras_serializable. Import your own layers first; Lambda is not supported"
            )
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            check_config(name, item)


def _is_known(config: dict[str, Any]) -> bool:
    """Keras finds a class by `registered_name` or by `class_name`, as the way to it decides, so both must be safe."""
    class_name = str(config.get("class_name"))
    key = config.get("config") if class_name == "function" else config.get("registered_name")
    registered, by_class_name = (tf_keras.saving.get_registered_object(str(name)) for name in (key, class_name))
    if not all(_is_users(found) for found in (registered, by_class_name) if found is not None):
        return False
    if registered is not None:
        # Without a module, the loader of old formats is used, and that reads only `class_name`.
        return class_name == key or ("module" in config and class_name in ("function", registered.__name__))
    if class_name in _MARKERS:
        return "module" not in config
    package, _, module = str(config.get("module", "keras.layers")).partition(".")
    if package in ("keras", "tf_keras") and class_name in _OPERATION_LAYERS:
        return module in ("layers", "src.layers.core.tf_op_layer") and _operation(config) in _OPERATIONS
    if package in ("keras", "tf_keras") and class_name == "AddLoss":
        return module in ("layers", "src.engine.base_layer")
    if package not in ("keras", "tf_keras") or any(word in class_name for word in _CODE_CARRIERS):
        return False
    if class_name in _MODELS:
        return module in ("", "src.engine.functional", "layers")
    return module in _MODULES and isinstance(getattr(getattr(tf_keras, module), class_name, None), type)


def _operation(config: dict[str, Any]) -> str:
    inner = config.get("config")
    return str(inner.get("function")) if isinstance(inner, dict) else ""


def _is_users(registered: Any) -> bool:
    """Ours or the user's, and no kind of `Lambda`, whose config is code. TFP's distribution layers are Lambdas."""
    carries_code = isinstance(registered, type) and issubclass(registered, tf_keras.layers.Lambda)
    return not carries_code and not registered.__module__.startswith(_LIBRARIES)
