"""Every default for a user's photos, where MNIST's settings give grey and seamed pictures.

A task's `architecture` picks them: "coarse_to_fine", which is the default, or "conv" for the paper's model with CNNs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.data.images.tasks import ImageTask
from bcde_tf.likelihoods.choosing import COARSE_TO_FINE
from bcde_tf.models.convolutional import conv_decoder, conv_encoder

EPOCHS = 20
TIE_OF_THE_PIXEL_MLP = {"z1_to_y/likelihood": 300.0}
HYBRID_OPTIONS = {"tie_strength", "alpha", "pair_weight"}


def architecture(data: SemiSupervisedData) -> str:
    return data.architecture if isinstance(data, ImageTask) else "mlp"


def model_defaults(data: SemiSupervisedData) -> dict[str, Any]:
    """Options of `for_data`."""
    if architecture(data) == COARSE_TO_FINE:
        return {"x_likelihood": COARSE_TO_FINE, "y_likelihood": COARSE_TO_FINE, "hidden_size": 128, "latent_size": 32}
    bodies = {}
    for side, shape in (("x", data.x.shape[1:]), ("y", data.y.shape[1:])):
        if architecture(data) == "conv" and len(shape) == 3:
            filters = [min(16 * 2**i, 128) for i in range(max(1, min(shape[:2]).bit_length() - 2))]
            bodies[f"{side}_encoder"] = conv_encoder(filters, batch_norm=False)
            bodies[f"{side}_decoder"] = conv_decoder(shape, filters[::-1], batch_norm=False)
    return bodies


def trainer_defaults(data: SemiSupervisedData) -> dict[str, Any]:
    """Photos differ most in brightness and colour, which a batch's statistics would take out of them."""
    return {} if architecture(data) == "mlp" else {"batch_size": 32, "frozen_norm_fraction": 1.0}


def command_defaults(data: SemiSupervisedData, given: Mapping[str, Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The method of `bcde train` on a folder, unless it is told one, and the options of the model and the trainer.

    With every image paired, the time of a joint model is better spent on more conditional steps.
    """
    choose = _coarse_to_fine_run if architecture(data) == COARSE_TO_FINE else _convolutional_run
    method, model, options, schedule = choose(data, hybrid=bool(given.keys() & HYBRID_OPTIONS))
    if "epochs" in given:
        return method, model, options
    return method, model, options | {"preset": "automatic", "epochs": EPOCHS} | schedule


class _Run(NamedTuple):
    """The schedule is for a user who gives no number of epochs."""

    method: str
    model: dict[str, Any]
    options: dict[str, Any]
    schedule: dict[str, Any]


def _coarse_to_fine_run(data: SemiSupervisedData, hybrid: bool) -> _Run:
    """Unpaired y has no regression on x, so z means something else there. It is best used to pre-train."""
    steps = int(np.clip(3 * (len(data.x) + len(data.x_unlabeled)), 2_000, 30_000))
    schedule = {
        "steps_per_epoch": steps // EPOCHS,
        "validation_samples": 10,
        "learning_rate": 6e-3,
        "weight_decay": 0.2,
    }
    if hybrid:
        return _Run("hybrid_factored", {}, {"tie_strength": TIE_OF_THE_PIXEL_MLP}, schedule)
    if not len(data.x_unlabeled):
        return _Run("conditional", {}, {}, schedule)
    pretraining = {"pretrain_steps_per_epoch": steps // EPOCHS, "pretrain_learning_rate": 6e-3}
    fine_tuning = {"steps_per_epoch": int(np.clip(2 * len(data.x), 200, steps)) // EPOCHS, "learning_rate": 3e-3}
    return _Run("pretrained", {}, {"pretrain_epochs": EPOCHS}, schedule | pretraining | fine_tuning)


def _convolutional_run(data: SemiSupervisedData, hybrid: bool) -> _Run:
    images = len(data.x) + len(data.x_unlabeled)
    schedule = {
        "steps_per_epoch": int(np.clip(4 * images, 2_000, 30_000)) // EPOCHS,
        "learning_rate": 1e-3,
        "weight_decay": float(np.clip(150 / images, 0.05, 0.5)),
    }
    if hybrid or len(data.x_unlabeled):
        # A photo's loss is a hundred times a digit's, and beside it the paper's 0.01 ties nothing.
        return _Run("hybrid", {"hidden_size": 256}, {"tie_strength": 30.0}, schedule)
    return _Run("conditional", {"hidden_size": 256}, {}, schedule)
