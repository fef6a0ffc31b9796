"""All that a trainer may know of a model. The rest of a model is private to it."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from bcde_tf.data.arrays.layout import Layout
from bcde_tf.models.distributions import Noise
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.layers import MLP
from bcde_tf.models.networks import Network
from bcde_tf.models.space import Observed, Space


@dataclasses.dataclass(frozen=True)
class Parts:
    """What a model is made of.

    Attributes:
        networks: By the link that each stands for, such as "x_to_z2".
        architecture: Equal for models that differ only in their weights. None where a user's code leaves that unknown.
    """

    x: Space
    y: Space
    networks: Mapping[str, Network]
    latent_size: int
    architecture: Hashable

    @property
    def spaces(self) -> dict[str, Space]:
        return {"x": self.x, "y": self.y}

    @property
    def needs(self) -> tuple[dict[str, Layout], dict[str, np.ndarray]]:
        """What `SemiSupervisedData.suited` takes: each side's layout, and the columns that a wild value would ruin."""
        spaces = self.spaces.items()
        return {side: space.layout for side, space in spaces}, {side: space.screened for side, space in spaces}

    def observe(self, batch: Mapping[str, ArrayLike], left_out: bool = False) -> dict[str, Observed]:
        """A batch holds rows in the user's units under any of x and y (pairs), x_unlabeled and y_unlabeled."""
        observed = {name: self.x.observe(rows) for name, rows in batch.items() if name.startswith("x")}
        for name in sorted(batch.keys() - observed.keys()):
            observed[name] = self.y.observe(batch[name], observed.get("x") if name == "y" else None, left_out=left_out)
        return {name: observed[name] for name in batch}

    def weights(self) -> dict[str, tf.Variable]:
        """Every variable, as NETWORK/LAYER/WEIGHT or SPACE/WEIGHT. Checkpoints store these names."""
        owners: list[Network | Space] = [*self.networks.values(), self.x, self.y]
        return {name: weight for owner in owners for name, weight in owner.named_weights().items()}

    def trainable_weights(self) -> dict[str, tf.Variable]:
        trainable = {weight.ref() for network in self.networks.values() for weight in network.trainable_weights}
        return {name: weight for name, weight in self.weights().items() if weight.ref() in trainable}

    def decoders(self, space: Space) -> list[Network]:
        return [network for network in self.networks.values() if network.gives == space.name]

    @property
    def only_mlps(self) -> bool:
        return all(isinstance(network.body, MLP) for network in self.networks.values())

    @property
    def suits_xla(self) -> bool:
        """On a CPU, XLA turns some convolutions into plain loops, which are slower than TensorFlow's own kernels."""
        kernels = [weight for name, weight in self.weights().items() if name.endswith("kernel")]
        convolves = any(weight.shape.rank > 2 for weight in kernels)
        return not convolves or bool(tf.config.list_logical_devices("GPU"))


class Trainable(Protocol):
    """A model of p(y | x), as a trainer sees it. To callbacks it is also a Keras model."""

    stop_training: bool

    @property
    def parts(self) -> Parts: ...

    def terms(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        """One draw of each of the model's bounds on a batch, in Keras's training mode or out of it."""

    def term_weights(self) -> dict[str, float]:
        """The weight of each of those when the model is trained by itself."""

    def log_prob(self, x: ArrayLike, y: ArrayLike, importance_samples: int, *, seed: int, jit_compile: bool) -> Any:
        """What validation measures."""

    def get_config(self) -> dict[str, Any]:
        """What a checkpoint must match."""
