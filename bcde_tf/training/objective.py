"""A loss to minimise: the sum of strength * tie and of what the user's layers add, less the sum of weight * bound."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bcde_tf.models.bodies import added_losses
from bcde_tf.models.contract import Parts
from bcde_tf.models.distributions import Noise
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.randomness import layer_noise
from bcde_tf.models.space import Observed
from bcde_tf.training.tie import Tie, tie_penalty


@dataclasses.dataclass(frozen=True)
class Objective:
    """What a trainer declares.

    Attributes:
        models: The models that it reads, under "bcde" and "bjde".
        bounds: Estimates every bound on a batch, in Keras's training mode or out of it.
        weights: The weight of each bound.
        variables: What training changes.
    """

    models: Mapping[str, Parts]
    bounds: Callable[[Mapping[str, Observed], Noise, bool], Mapping[str, Estimate]]
    weights: Mapping[str, float]
    variables: Mapping[str, tf.Variable]
    ties: Sequence[Tie] = ()

    @property
    def term_names(self) -> list[str]:
        return ["loss", *self.weights, *(["tie"] if self.ties else [])]

    @property
    def factors(self) -> np.ndarray:
        """The weights, and then the strengths. A compiled step takes them as an argument, so it serves any."""
        return np.array([*self.weights.values(), *(tie.strength for tie in self.ties)], np.float32)

    @property
    def structure(self) -> Hashable:
        """Equal for objectives that differ only in `factors` and in their variables' values. None if unknown."""
        architectures = [parts.architecture for parts in self.models.values()]
        names = [tuple(named) for named in (self.weights, self.variables, *(tie.pairs for tie in self.ties))]
        return (self.bounds.__qualname__, *architectures, *names) if all(architectures) else None

    def all_weights(self) -> dict[str, tf.Variable]:
        """Every variable of the models once, as MODEL/NETWORK/LAYER/WEIGHT."""
        return by_model({owner: parts.weights() for owner, parts in self.models.items()})

    def terms(
        self, batch: Mapping[str, Any], noise: Noise, kl_weight: Any = 1.0, training: bool = True, factors: Any = None
    ) -> dict[str, tf.Tensor]:
        """The loss, and each of its terms unweighted."""
        factors = tf.unstack(self.factors if factors is None else factors)
        with layer_noise(noise), added_losses() as of_layers:
            bounds = self.bounds(self.models["bcde"].observe(batch, left_out=True), noise, training)
        terms = {name: -tf.reduce_mean(bounds[name].value()) for name in self.weights}
        loss = -sum(w * tf.reduce_mean(bounds[n].value(kl_weight)) for n, w in zip(self.weights, factors, strict=False))
        if of_layers:
            loss += tf.add_n(of_layers)
        if penalties := [tie_penalty(tie.pairs) for tie in self.ties]:
            terms["tie"] = tf.add_n(penalties)
            loss += tf.add_n([a * b for a, b in zip(factors[len(self.weights) :], penalties, strict=True)])
        return {"loss": loss, **terms}

    def gradients(self, *arguments: Any) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        """What `terms` returns, and the gradient of every variable that the loss depends on."""
        with tf.GradientTape() as tape:
            terms = self.terms(*arguments)
        gradients = tape.gradient(terms["loss"], dict(self.variables))
        return terms, {name: tf.convert_to_tensor(g) for name, g in gradients.items() if g is not None}


def by_model(weights: Mapping[str, Mapping[str, tf.Variable]]) -> dict[str, tf.Variable]:
    """Put each model's name before those of its variables. One that models share belongs to the first."""
    named: dict[Hashable, tuple[str, tf.Variable]] = {}
    for owner, own in weights.items():
        for name, variable in own.items():
            named.setdefault(variable.ref(), (f"{owner}/{name}", variable))
    return dict(named.values())
