"""The arithmetic in a run, counted from its settings without TensorFlow. A multiply-add is two FLOPs."""

from reproduce.paper import TRAINING_IMAGES
from reproduce.recipes import RunSettings

IMAGE_VALUES = {"mnist": 784, "svhn": 3072, "celeba": 12_288}
TEST_IMAGES = {"mnist": 10_000, "svhn": 26_032, "celeba": 19_962}
X_SHARE = {"q1": 0.25, "q2": 0.5, "q3": 0.75, "td": 0.5}
VALIDATION_IMAGES = 10_000


def run_flops(settings: RunSettings) -> float:
    training, test = settings["training"], settings["test"]
    epochs, validation_rows = training["epochs"], test["rows"] or VALIDATION_IMAGES
    test_rows = test["rows"] or TEST_IMAGES[settings["data"]["source"]]
    pretraining_steps = training.get("pretrain_epochs", 0) * training.get("pretrain_steps_per_epoch", 0)
    return float(
        epochs * training["steps_per_epoch"] * step_flops(settings)
        + pretraining_steps * step_flops(settings, pretraining=True)
        + epochs // training["validate_every"] * validation_rows * row_flops(settings, training["validation_samples"])
        + epochs // training["curve_every"] * (validation_rows + test_rows) * row_flops(settings, 1)
        + test_rows * row_flops(settings, test["importance_samples"])
    )


def step_flops(settings: RunSettings, *, pretraining: bool = False) -> float:
    """A step makes three products for each of a forward pass, less the gradients with respect to the data."""
    factored = settings["model"].get("factored")
    j_x, j_y = ["x_to_z2", "z2_to_x"], ["y_to_z1", "z1_to_z2", "z2_to_z1", "z1_to_y"]
    encoders, decoders = _links(settings)
    links = j_x + j_y if pretraining else encoders + decoders + decoders * (settings["method"] == "blend")
    if settings["method"].startswith("hybrid"):
        links += [*j_x, "z2_to_x", "y_to_z1", "z1_to_z2" if factored else "xy_to_z2", "z2_to_z1", "z1_to_y"]
        if settings["data"]["n_labeled"] < TRAINING_IMAGES[settings["data"]["source"]]:
            links += j_x + j_y
    passes = [_forward(settings, link) for link in links]
    return float(settings["training"]["batch_size"] * sum(3 * whole - first for whole, first in passes))


def row_flops(settings: RunSettings, samples: int) -> float:
    """The importance-weighted loss of one pair."""
    encoders, decoders = (sum(_forward(settings, link)[0] for link in links) for links in _links(settings))
    return encoders + samples * decoders


def _links(settings: RunSettings) -> tuple[list[str], list[str]]:
    if "factored" not in settings["model"]:
        return ["x_to_z"] + ["xy_to_z"] * (settings["method"] != "gsnn"), ["xz_to_y"]
    return ["x_to_z2", "y_to_z1", "z1_to_z2" if settings["model"]["factored"] else "xy_to_z2"], ["z2_to_z1", "z1_to_y"]


def _forward(settings: RunSettings, link: str) -> tuple[float, float]:
    """FLOPs of one row through a network, and those of its first layer if that reads only data."""
    model, data = settings["model"], settings["data"]
    hidden, latent = model["hidden_size"], model["latent_size"]
    x = IMAGE_VALUES[data["source"]] * X_SHARE[data["task"]]
    sizes = {"x": x, "y": IMAGE_VALUES[data["source"]] - x, "xy": IMAGE_VALUES[data["source"]], "xz": x + latent}
    source, target = link.split("_to_")
    if "filters" in model and (source in sizes or target in sizes):
        # Roughly: each 4x4 convolution has a quarter of the positions of the one before.
        channels = [3, *model["filters"]]
        tower = sum(32 * channels[i] * channels[i + 1] * x / 3 / 4 ** (i + 1) for i in range(len(channels) - 1))
        return tower * (2 if source == "xy" else 1), 0
    outputs = sizes[target] * (1 + (model["likelihood"] == "discretized_logistic")) if target in sizes else 2 * latent
    first = 2 * hidden * sizes.get(source, latent)
    return first + 2 * hidden * (hidden + outputs), first * (source in ("x", "y", "xy"))
