"""One link of a graphical model: a body, a head and a TFP distribution layer."""

import dataclasses
import math
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras.layers import Layer

from bcde_tf.models import randomness
from bcde_tf.models.bodies import Template, note_losses
from bcde_tf.models.compiled import memory_errors
from bcde_tf.models.distributions import tfd
from bcde_tf.models.layers import MLP, GaussianHead, ObservationHead, Towers
from bcde_tf.models.space import Given, Space, short_name


class Network(Layer):
    """Maps rows (..., n, size) to a distribution for each row."""

    def __init__(self, body: Layer, head: GaussianHead | ObservationHead, name: str) -> None:
        super().__init__(name=name)
        self.body, self.head = body, head

    @property
    def gives(self) -> str:
        """The variable whose distribution this is: "z2" for "xy_to_z2"."""
        return self.name.partition("_to_")[2]

    def call(self, inputs: tf.Tensor, training: bool = False, given: Given | None = None) -> tfd.Distribution:
        features = self.body(tf.reshape(inputs, [-1, inputs.shape[-1]]), training=training)
        note_losses(self.body)
        outputs = [tf.reshape(output, [*inputs.shape[:-1], -1]) for output in self.head(features, training=training)]
        return self.head.distribution((outputs, given or {}))

    def each(
        self, batches: Mapping[str, tf.Tensor], training: bool, given: Mapping[str, Given] = MappingProxyType({})
    ) -> dict[str, tfd.Distribution]:
        """Call the network on each batch, with batch-norm statistics of its own, and with what is `given` beside it.

        Equal batches go through an MLP in one matrix product, which is faster than several small ones.
        """
        shapes = {tuple(batch.shape) for batch in batches.values()}
        if not (isinstance(self.body, MLP) and len(batches) > 1 and len(shapes) == 1 and len(min(shapes)) == 2):
            return {name: self(batch, training=training, given=given.get(name)) for name, batch in batches.items()}
        options = {"training": training, "groups": len(batches)}
        features = self.body(tf.concat(list(batches.values()), 0), **options)
        outputs = [tf.split(output, len(batches)) for output in self.head(features, **options)]
        by_batch = zip(batches, *outputs, strict=True)
        return {name: self.head.distribution((own, given.get(name, {}))) for name, *own in by_batch}

    def named_weights(self) -> dict[str, tf.Variable]:
        """Weights by NETWORK/LAYER/WEIGHT. Keras's own names count instances, so they differ between copies."""
        if isinstance(self.body, MLP):
            owned = [(layer.name, weight) for layer in self.body.hidden for weight in layer.weights]
        else:
            owned = [(f"body_{i}", weight) for i, weight in enumerate(self.body.weights)]
        owned += [(layer.name, weight) for layer in self.head.outputs for weight in layer.weights]
        if isinstance(self.head, ObservationHead):
            own = (weight for layer in self.head.likelihood_layers for weight in layer.weights)
            owned += [(f"likelihood_{i}", weight) for i, weight in enumerate(own)]
        return {f"{self.name}/{owner}/{short_name(weight)}": weight for owner, weight in owned}


@dataclasses.dataclass(frozen=True)
class NetworkFactory:
    """Builds any link from its name, as often as asked: "xy_to_z2" reads x and y and gives a Gaussian over z2.

    Attributes:
        bodies: The user's, under "x_encoder", "y_decoder" and so on.
    """

    x: Space
    y: Space
    hidden_size: int
    latent_size: int
    bodies: Mapping[str, Template]
    seed: int
    from_scratch: bool

    @property
    def architecture(self) -> Hashable:
        """All that decides what MLP networks compute, but for their weights."""
        return self.x.architecture, self.y.architecture, self.hidden_size, self.latent_size

    def __call__(self, name: str, owner: str) -> Network:
        check_precision()
        source, target = name.split("_to_")
        sources = list(source) if source in ("xy", "xz") else [source]
        spaces = {"x": self.x, "y": self.y}
        shapes = [spaces[part].encoder_shape if part in spaces else (self.latent_size,) for part in sources]
        with randomness.initializer_seed(f"{self.seed}/{owner}/{name}"), memory_errors():
            roles = [*(f"{part}_encoder" for part in sources), f"{target}_decoder"]
            copies = {role: self.bodies[role].copy() for role in roles if role in self.bodies}
            *encoders, decoder = map(copies.get, roles)
            body = decoder or MLP(self.hidden_size)
            if any(encoders):
                body = Towers(shapes, encoders, trunk=body if len(sources) > 1 else None)
            head = ObservationHead(spaces[target]) if target in spaces else GaussianHead(self.latent_size)
            network = Network(body, head, name)
            # This makes every weight. A distribution would take longer to make than all of them.
            head(body(tf.zeros([1, sum(map(math.prod, shapes))]), training=False), training=False)
            network.built = True
        for role, built in copies.items():
            self.bodies[role].start(built)
        if not isinstance(body, MLP):
            randomness.follow_the_step(body)
        return network

    def config_of_bodies(self) -> dict[str, Any]:
        if not self.bodies:
            return {}
        raw_inputs = [space.name for space in (self.x, self.y) if space.raw_input]
        configs = {role: template.config for role, template in self.bodies.items()}
        return configs | {"from_scratch": self.from_scratch, "raw_inputs": raw_inputs}


def check_precision(role: str = "tf_keras", body: Layer | None = None) -> None:
    """Refuse a mixed-precision policy: the process's, or that of a layer in `body`."""
    layers = [] if body is None else [layer for layer in (body, *body.submodules) if isinstance(layer, Layer)]
    for policy in [layer.dtype_policy for layer in layers] or [tf_keras.mixed_precision.global_policy()]:
        if policy.compute_dtype != policy.variable_dtype or (body is None and policy.name != "float32"):
            raise ValueError(
                f"{role} has the precision policy {policy.name}, and the bounds need float32: "
                'call tf_keras.mixed_precision.set_global_policy("float32") before you make layers and models'
            )
