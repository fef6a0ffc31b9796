"""Recipes: the complete settings of a cell. None relies on a default of the library."""

import math
from typing import Any

from bcde_tf.methods import ARCHITECTURES, METHODS
from reproduce.paper.cells import CELLS, TRAINING_IMAGES, Cell

RunSettings = dict[str, Any]
BATCH = 100


def paper(cell: Cell) -> RunSettings:
    """The authors' protocol. On two cores a conditional run with 5,000 pairs takes minutes, and a hybrid one hours."""
    one_pass = TRAINING_IMAGES[cell.source] // BATCH
    steps = one_pass if cell.hybrid else cell.n_labeled // BATCH
    training = {
        "epochs": 300,
        "steps_per_epoch": steps,
        "validate_every": 50,
        "validation_samples": 100,
        "batch_size": BATCH,
        "learning_rate": 5e-4,
        "warmup_steps": 0,
        "decay_fraction": 0.0,
        "weight_decay": 0.0,
        "kl_warmup_fraction": 0.0,
        "frozen_norm_fraction": 0.0,
        "start_biases": False,
        "patience": None,
        "optimizer": None,
        # About every 500 steps. The curves are only logged, and after each short epoch they would double the time.
        "curve_every": max(1, 500 // steps),
        # XLA's convolutions are slow on a CPU.
        "jit_compile": cell.source != "celeba",
    }
    if cell.hybrid:
        training |= {"tie_strength": cell.tie_strength, "alpha": 0.5, "shared_start": False}
        training |= {"pair_weight": 1.0, "conditional_weight": 1.0}
    else:
        training |= {"pretrain_epochs": 150 if cell.method == "pretrained" else 0, "pretrain_steps_per_epoch": one_pass}
        training["pretrain_learning_rate"] = None
    return {
        "method": cell.method,
        "data": {"source": cell.source, "task": cell.task, "n_labeled": cell.n_labeled, "shift": cell.shift},
        "model": ARCHITECTURES[cell.source]
        | METHODS[cell.method].options
        | {"standardize": False, "whiten": 0.0, "whiten_x": 0.0},
        "training": training,
        "test": {
            "importance_samples": 100,
            "rows": None,
            # The model scores CelebA's pixels in 0..255, and the table in [-1, 1].
            "loss_offset": round(-32 * 64 * 3 * math.log(127.5), 3) if cell.source == "celeba" else 0.0,
        },
    }


def fast(cell: Cell) -> RunSettings:
    """The paper's models, objective, data and test, trained for 30 minutes of one core at most on MNIST."""
    settings = paper(cell)
    if cell.source != "celeba":
        settings["model"]["hidden_size"] = 256
    # The baselines' rules pass through the best trials with 5,000 and 50,000 pairs (docs/performance.md).
    if cell.hybrid:
        steps, weight_decay = 30_000, 0.05
    elif cell.method == "pretrained":
        steps, weight_decay = 100 * round(30 * (cell.n_labeled / 5000) ** 1.125), 0.05
    else:
        steps, weight_decay = 60 * cell.n_labeled // BATCH, 2500 / cell.n_labeled
    settings["training"] |= {
        "epochs": 20,
        "steps_per_epoch": steps // 20,
        "validate_every": 2,
        "validation_samples": 20,
        "learning_rate": 4e-3,
        "warmup_steps": 200,
        "decay_fraction": 0.6,
        "weight_decay": weight_decay,
        "kl_warmup_fraction": 0.2,
        "start_biases": True,
        "curve_every": 1,
    }
    if cell.hybrid:
        settings["training"]["shared_start"] = True
    elif cell.method == "pretrained":
        settings["training"] |= {"pretrain_epochs": 20, "pretrain_steps_per_epoch": 1500}
        settings["training"] |= {"pretrain_learning_rate": 4e-3, "learning_rate": 1e-3}
    else:
        # Unused without pre-training, but one of the settings by which a record is found.
        settings["training"]["pretrain_steps_per_epoch"] = 400
    if cell.source == "svhn":
        settings["training"] |= _fast_on_svhn(cell)
    return settings


def _fast_on_svhn(cell: Cell) -> RunSettings:
    """MNIST's rate and batch statistics are unstable under a likelihood that learns each value's scale."""
    steps_a_pair = 6 if cell.hybrid else 1 if cell.method == "pretrained" else 4
    training = {
        "steps_per_epoch": steps_a_pair * cell.n_labeled // 20,
        "batch_size": 32,
        "learning_rate": 1e-3,
        "kl_warmup_fraction": 0.8,
        "frozen_norm_fraction": 1.0,
    }
    if cell.hybrid:
        # The tie competes with a loss that is about a hundred times MNIST's.
        return training | {"tie_strength": 30.0}
    if cell.method == "pretrained":
        pretraining = {"pretrain_steps_per_epoch": 6 * cell.n_labeled // 20, "pretrain_learning_rate": 1e-3}
        return training | pretraining | {"learning_rate": 2.5e-4}
    return training | {"weight_decay": max(0.05, 100 / cell.n_labeled)}


def quick(cell: Cell) -> RunSettings:
    """The paper's models, bounds, data and test, in under a third of the time of a hybrid run of `fast`."""
    settings = fast(cell)
    if cell.source == "svhn":
        return settings
    training = settings["training"]
    steps = training["epochs"] * training["steps_per_epoch"]
    if cell.method == "pretrained":
        steps = 100 * round(15 * (cell.n_labeled / 5000) ** 1.3)
        training |= {"pretrain_steps_per_epoch": 800, "pretrain_learning_rate": None, "learning_rate": 4e-3}
    # A step of a baseline takes about a third of a hybrid one's time.
    steps = 8000 if cell.hybrid else min(steps, 20_000)
    training |= {"epochs": 5, "steps_per_epoch": steps // 5, "validate_every": 5, "validation_samples": 10}
    if cell.hybrid:
        training |= {"learning_rate": 8e-3, "kl_warmup_fraction": 0.5}
        training |= {"pair_weight": max(1.0, 7000 / cell.n_labeled), "conditional_weight": 4.0}
        # The unpaired y teach these two networks most, and a short run gives a weak tie no time to pass that on.
        training["tie_strength"] = {"": cell.tie_strength} | dict.fromkeys(
            ("y_to_z1", "z1_to_y"), 10 * cell.tie_strength
        )
    return settings


def best(cell: Cell) -> RunSettings:
    """The paper's bounds, data and test, with our likelihood from coarse to fine. So this is not the paper's model."""
    if not has_settings("best", cell):
        raise ValueError("recipe best has no settings for CelebA, whose table scores a Gaussian of fixed variance")
    settings = fast(cell)
    model, training = settings["model"], settings["training"]
    model["likelihood"] = "coarse_to_fine"
    if cell.source == "svhn":
        model |= {"hidden_size": 128, "latent_size": 32, "standardize": True}
        training |= _best_on_svhn(cell)
        return settings
    model["latent_size"] = 24
    # Scoring takes several times as long as under the paper's likelihood.
    training |= {"validate_every": 4, "validation_samples": 5, "curve_every": 4}
    if cell.hybrid:
        # x's likelihood only helps to train z, and the paper's does that as well, in less time.
        model["x_likelihood"] = "bernoulli"
        training |= _best_hybrid_on_mnist(cell)
    return settings


def _best_hybrid_on_mnist(cell: Cell) -> RunSettings:
    """The rules pass through the best trials with 5,000 and 50,000 pairs (docs/performance.md)."""
    decades = math.log10(cell.n_labeled / 5000)
    # Firm where the unpaired y teach most, and loose on the way from x to z1, which only pairs can teach.
    factors = {"": 1, "x_to_z2": 0.3, "z2_to_z1": 0.3, "y_to_z1": 2, "z1_to_y": 3}
    return {
        "steps_per_epoch": round(700 + 300 * decades),
        "learning_rate": 3e-3,
        "decay_fraction": 0.8,
        "weight_decay": round(0.15 - 0.05 * decades, 3),
        "kl_warmup_fraction": round(0.7 - 0.4 * decades, 2),
        "tie_strength": {network: round(factor * cell.tie_strength, 9) for network, factor in factors.items()},
    }


def _best_on_svhn(cell: Cell) -> RunSettings:
    steps = min(4 * cell.n_labeled, 20_000)
    training: RunSettings = {
        "steps_per_epoch": steps // 20,
        "validate_every": 4,
        "validation_samples": 5,
        "curve_every": 4,
        "learning_rate": 6e-3,
        "weight_decay": 0.2,
        "kl_warmup_fraction": 0.3,
    }
    if cell.hybrid:
        # Unpaired y has no regression on x, so z means something else there. Only the pixels' MLP is tied firmly.
        return training | {"tie_strength": {"": cell.tie_strength, "z1_to_y/likelihood": 300.0}}
    if cell.method == "pretrained":
        pretraining = {"pretrain_steps_per_epoch": steps // 20, "pretrain_learning_rate": 6e-3}
        return training | pretraining | {"steps_per_epoch": steps // 40, "learning_rate": 3e-3}
    return training


def smoke(cell: Cell) -> RunSettings:
    """Seconds a run, to try the machinery. Its numbers mean nothing."""
    settings = paper(cell)
    settings["model"] |= {"hidden_size": 16, "latent_size": 4} | ({"filters": [4]} if cell.source == "celeba" else {})
    settings["test"] |= {"importance_samples": 2, "rows": 200}
    if cell.source != "mnist":
        settings["data"]["n_labeled"] //= 1000
    settings["training"] |= {
        "epochs": 3,
        "steps_per_epoch": 4,
        "validate_every": 1,
        "validation_samples": 1,
        "batch_size": 20,
        "learning_rate": 1e-2,
        "start_biases": True,
        "curve_every": 1,
        "jit_compile": False,
    }
    if cell.method == "pretrained":
        settings["training"] |= {"pretrain_epochs": 1, "pretrain_steps_per_epoch": 4}
    return settings


RECIPES = {"paper": paper, "fast": fast, "quick": quick, "best": best, "smoke": smoke}


def has_settings(recipe: str, cell: Cell) -> bool:
    return not (recipe == "best" and cell.source == "celeba")


def cells_of(recipe: str) -> list[Cell]:
    return [cell for cell in CELLS.values() if has_settings(recipe, cell)]
