"""What `bcde train` chooses for a folder of photos, where MNIST's settings give grey and seamed pictures."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from bcde_tf.data.arrays.container import SemiSupervisedData

HIDDEN_SIZE = 256
EPOCHS = 20
MIN_STEPS, MAX_STEPS = 2_000, 30_000
# A photo's loss is a hundred times a digit's, and beside it the paper's 0.01 ties nothing.
TIE_STRENGTH = 30.0


def apply_to(arguments: Namespace) -> bool:
    """A user who names a method or asks for MLPs gets those as the library has them."""
    return Path(arguments.data).is_dir() and not (
        arguments.method or arguments.binarize or arguments.architecture == "mlp"
    )


def with_convolutions(arguments: Namespace) -> Namespace:
    """The task stays the one that the user's own flags imply."""
    implies_halves = arguments.architecture or arguments.shift not in (None, "none")
    chosen = {"architecture": "conv", "task": arguments.task or ("td" if implies_halves else "q1")}
    if arguments.hidden_size is None:
        chosen["hidden_size"] = HIDDEN_SIZE
    return Namespace(**vars(arguments) | chosen)


def method_and_training(data: SemiSupervisedData, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """With every image paired, the time of a joint model is better spent on more conditional steps."""
    hybrid = bool(len(data.x_unlabeled) or given.keys() & {"tie_strength", "alpha", "pair_weight"})
    chosen: dict[str, Any] = {"tie_strength": TIE_STRENGTH} if hybrid else {}
    if "epochs" not in given:
        images = len(data.x) + len(data.x_unlabeled)
        steps = min(max(4 * images, MIN_STEPS), MAX_STEPS)
        chosen |= {"preset": "automatic", "epochs": EPOCHS, "steps_per_epoch": steps // EPOCHS}
        chosen |= {"learning_rate": 1e-3, "weight_decay": min(max(150 / images, 0.05), 0.5)}
    return "hybrid" if hybrid else "conditional", chosen | given
