"""The paper's methods and architectures by name, for the command and for the tables. Importing it is quick."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import bcde_tf

if TYPE_CHECKING:
    from bcde_tf.training.trainer import Trainer


class Method(NamedTuple):
    """A model's class and options, and whether it is trained beside a BJDE."""

    model: str
    options: dict[str, Any]
    hybrid: bool = False


METHODS = {
    "conditional": Method("BCDE", {"factored": False}),
    "pretrained": Method("BCDE", {"factored": False}),
    "hybrid": Method("BCDE", {"factored": False}, hybrid=True),
    "hybrid_factored": Method("BCDE", {"factored": True}, hybrid=True),
    "cvae": Method("CVAE", {"gsnn_weight": 0.0}),
    "gsnn": Method("GSNN", {}),
    "blend": Method("CVAE", {"gsnn_weight": 0.5}),
}

ARCHITECTURES: dict[str, dict[str, Any]] = {
    "mnist": {"hidden_size": 500, "latent_size": 50, "likelihood": "bernoulli"},
    "svhn": {"hidden_size": 500, "latent_size": 300, "likelihood": "discretized_logistic"},
    "celeba": {
        "hidden_size": 500,
        "latent_size": 100,
        # Variance 1 for pixels in [-1, 1].
        "likelihood": {"variance": 127.5**2, "value_range": [0, 255]},
        "filters": [32, 64, 128, 256],
    },
}


def make_trainer(
    method: str, data: "bcde_tf.SemiSupervisedData", architecture: Mapping[str, Any], **training: Any
) -> "Trainer":
    """A new model of `method`, and its trainer.

    Args:
        architecture: Plain options of `for_data`. "likelihood" sets both likelihoods, and "filters" asks for CNNs.
        **training: Options of the trainer. Its seed is the model's too.
    """
    class_name, variant, hybrid = METHODS[method]
    options = {**variant, **architecture, "seed": training.get("seed", 0)}
    if likelihood := options.pop("likelihood", None):
        both = likelihood if isinstance(likelihood, str) else bcde_tf.Gaussian(**likelihood)
        options = {"x_likelihood": both, "y_likelihood": both} | options
    if filters := options.pop("filters", None):
        for side, array in (("x", data.x), ("y", data.y)):
            options[f"{side}_encoder"] = bcde_tf.conv_encoder(filters)
            options[f"{side}_decoder"] = bcde_tf.conv_decoder(array.shape[1:], filters[::-1])
    model = getattr(bcde_tf, class_name).for_data(data, **options)
    trainer = bcde_tf.HybridTrainer if hybrid else bcde_tf.ConditionalTrainer
    return trainer(model, data, **training)
