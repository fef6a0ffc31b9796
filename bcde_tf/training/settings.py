"""The settings that all trainers share, and the two presets that fill in those left out."""

import dataclasses
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from bcde_tf import checks

MAX_BATCH_SIZE = 16_384
MIN_AUTOMATIC_STEPS = 1_000
MAX_AUTOMATIC_STEPS = 15_000


@dataclasses.dataclass(frozen=True)
class Preset:
    """Values for the settings that are left out. `Settings` and `HybridTrainer` say what each means.

    Attributes:
        epochs: None is a number of steps that follows from the size of the data, in epochs of one validation each.
    """

    epochs: int | None
    learning_rate: float
    warmup_steps: int
    decay_fraction: float
    weight_decay: float
    kl_warmup_fraction: float
    start_biases: bool
    shared_start: bool


PRESETS: Mapping[str, Preset] = MappingProxyType(
    {
        "paper": Preset(300, 5e-4, 0, 0.0, 0.0, 0.0, start_biases=False, shared_start=False),
        "automatic": Preset(None, 2e-3, 200, 0.6, 0.05, 0.2, start_biases=True, shared_start=True),
    }
)


def choose_preset(name: str | None, given: Mapping[str, Any]) -> Preset:
    if name is None:
        name = "paper" if "epochs" in given else "automatic"
    if not isinstance(name, str) or name not in PRESETS:
        raise ValueError(f"preset must be one of {', '.join(map(repr, PRESETS))}, not {name!r}")
    return PRESETS[name]


@dataclasses.dataclass(frozen=True)
class Settings:
    """Everything, beyond the model, the data and the objective, that decides a run's result.

    Attributes:
        epochs: How long to train.
        steps_per_epoch: By default, one pass over the training set.
        validate_every: Epochs between validations. The last epoch is always validated.
        validation_samples: Importance samples of the validation loss.
        batch_size: Rows of each kind in a step.
        learning_rate: Adam's rate at its peak, or a `tf_keras` schedule in place of the warm-up and the decay.
        warmup_steps: Steps over which the rate rises to its peak.
        decay_fraction: The last part of the run, over which the rate falls linearly to zero.
        weight_decay: Decoupled weight decay on kernels: a step shrinks them by this times the rate.
        kl_warmup_fraction: The first part of the run, over which the KL terms' weight rises from 0.2 to 1.
        frozen_norm_fraction: The last part of the run, in which layers act as they do at test time: batch norm uses
            its moving statistics, and stops updating them.
        start_biases: Start the decoders' output biases at the data's marginals.
        patience: Stop after this many validations without a new best.
        curve_every: Epochs between 1-sample losses on the validation and test pairs, which are only logged.
        jit_compile: Compile the whole step with XLA.
        seed: Decides batches and noise.
        optimizer: A `tf_keras` optimizer in place of Adam, with a rate and a weight decay of its own.
    """

    epochs: int
    steps_per_epoch: int
    validate_every: int
    validation_samples: int
    batch_size: int = 100
    learning_rate: Any = 5e-4
    warmup_steps: int = 0
    decay_fraction: float = 0.0
    weight_decay: float = 0.0
    kl_warmup_fraction: float = 0.0
    frozen_norm_fraction: float = 0.0
    start_biases: bool = False
    patience: int | None = None
    curve_every: int | None = None
    jit_compile: bool = True
    seed: int = 0
    optimizer: Any = None

    @classmethod
    def resolve(cls, given: Mapping[str, Any], preset: Preset, *, rows: int, pairs: int, validation_pairs: int) -> Self:
        """Check what the user gave, and fill in the rest. An epoch passes over `rows`."""
        if unknown := given.keys() - _CHECKS.keys():
            raise TypeError(f"unknown setting {min(unknown)!r}; the trainers take {', '.join(_CHECKS)}")
        chosen = {name: _CHECKS[name](name, value) for name, value in given.items()}
        defaults = {n: value for n, value in dataclasses.asdict(preset).items() if n in _CHECKS and value is not None}
        chosen = _without_overruled(chosen, defaults) | chosen
        batch_size = chosen.get("batch_size", cls.batch_size)
        one_pass = max(1, rows // batch_size)
        samples = chosen.setdefault("validation_samples", int(np.clip(100_000 // validation_pairs, 10, 100)))
        # Steps between validations that keep them to a small part of the run.
        interval = max(1, validation_pairs * samples // (8 * batch_size))
        if "epochs" in chosen:
            chosen.setdefault("steps_per_epoch", one_pass)
        else:
            steps = int(np.clip(50 * (pairs * rows) ** 0.25, MIN_AUTOMATIC_STEPS, MAX_AUTOMATIC_STEPS))
            chosen.setdefault("steps_per_epoch", min(max(interval, 20), steps))
            chosen["epochs"] = math.ceil(steps / chosen["steps_per_epoch"])
        chosen.setdefault("validate_every", math.ceil(interval / chosen["steps_per_epoch"]))
        return cls(**chosen)

    @property
    def extendable(self) -> bool:
        """Whether a longer run starts with the very same steps."""
        return self.decay_fraction == self.kl_warmup_fraction == 0 and self.frozen_norm_fraction in (0, 1)

    def rates(self, steps: np.ndarray, total: int) -> np.ndarray:
        if callable(self.learning_rate):
            return np.array([float(self.learning_rate(step)) for step in steps])
        rising = np.minimum(1, (steps + 1) / max(1, self.warmup_steps))
        falling = np.minimum(1, (total - steps) / max(1, self.decay_fraction * total))
        return self.learning_rate * rising * falling

    def kl_weights(self, steps: np.ndarray, total: int) -> np.ndarray:
        if self.kl_warmup_fraction == 0:
            return np.ones(len(steps))
        return np.minimum(1, 0.2 + 0.8 * steps / (self.kl_warmup_fraction * total))


def _without_overruled(given: Mapping[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """A user's optimizer or schedule takes the place of some settings: refuse those, and drop their defaults."""
    if "optimizer" in given:
        owner, overruled = "an optimizer", ["learning_rate", "warmup_steps", "decay_fraction", "weight_decay"]
    elif callable(given.get("learning_rate")):
        owner, overruled = "a schedule", ["warmup_steps", "decay_fraction"]
    else:
        return defaults
    if clashes := [name for name in overruled if given.get(name)]:
        raise ValueError(f"{clashes[0]} has no effect with {owner} of your own: set it there")
    return {name: value for name, value in defaults.items() if name not in overruled}


def _check_rate(name: str, value: Any) -> Any:
    if not callable(value):
        return checks.real(name, value, positive=True)
    import tf_keras

    if not isinstance(value, tf_keras.optimizers.schedules.LearningRateSchedule):
        raise ValueError(f"{name} must be a number or a LearningRateSchedule of tf_keras (tf.keras is Keras 3)")
    return value


def _check_optimizer(name: str, value: Any) -> Any:
    import tf_keras

    if not isinstance(value, tf_keras.optimizers.Optimizer):
        raise ValueError(f"{name} must be one of tf_keras.optimizers, and no legacy one (tf.keras is Keras 3)")
    if len(value.variables) > 1 or value.iterations:
        raise ValueError(f"{name} has been used already: pass a new one")
    if value.use_ema:
        raise ValueError(f"{name} has use_ema, whose average would be neither validated nor kept")
    return value


_CHECKS: dict[str, Any] = {
    "epochs": checks.integer,
    "steps_per_epoch": checks.integer,
    "validate_every": checks.integer,
    "validation_samples": checks.importance_samples,
    "batch_size": lambda name, value: checks.integer(name, value, 2, MAX_BATCH_SIZE),
    "learning_rate": _check_rate,
    "warmup_steps": lambda name, value: checks.integer(name, value, 0),
    "decay_fraction": lambda name, value: checks.real(name, value, 1),
    "weight_decay": checks.real,
    "kl_warmup_fraction": lambda name, value: checks.real(name, value, 1),
    "frozen_norm_fraction": lambda name, value: checks.real(name, value, 1),
    "start_biases": checks.flag,
    "patience": checks.integer,
    "curve_every": checks.integer,
    "jit_compile": checks.flag,
    "seed": lambda name, value: checks.random_seed(value),
    "optimizer": _check_optimizer,
}
