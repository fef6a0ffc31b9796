"""The baselines of Sohn, Lee and Yan (2015): one stochastic layer, and x reaches the decoder directly."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from bcde_tf import checks
from bcde_tf.likelihoods.base import register
from bcde_tf.models.conditional import ConditionalModel
from bcde_tf.models.distributions import Noise, draw, log_ratio, no_noise, tfd
from bcde_tf.models.importance import Estimator
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.space import Observed


@register
class CVAE(ConditionalModel):
    """The conditional variational autoencoder (Eq. 6). Make one with `CVAE.for_data`.

    Args:
        gsnn_weight: Train on (1 - weight) times the CVAE's bound plus weight times the GSNN's objective.
        **options: Those of `LatentModel`.
    """

    latent_layers = 1

    def __init__(
        self, x_shape: checks.Shape, y_shape: checks.Shape, *, gsnn_weight: float = 0.0, **options: Any
    ) -> None:
        super().__init__(x_shape, y_shape, **options)
        self.gsnn_weight = checks.real("gsnn_weight", gsnn_weight, 1)
        self._add_links("x_to_z", *(["xy_to_z"] if self.gsnn_weight < 1 else []), "xz_to_y")

    def _variant(self) -> dict[str, Any]:
        return {"gsnn_weight": self.gsnn_weight}

    def _posterior(self, x: Observed, y: Observed, prior: tfd.Normal, training: bool) -> tfd.Normal:
        if self.gsnn_weight == 1:
            return prior
        return self.xy_to_z(tf.concat([x.input, y.input], -1), training=training)

    def _decode(self, x: Observed, z: tf.Tensor, training: bool) -> tfd.Distribution:
        repeated = tf.broadcast_to(x.input, [*z.shape[:-1], x.input.shape[-1]])
        return self.xz_to_y(tf.concat([repeated, z], -1), training=training, given=self._y.given(x))

    def _bounds(
        self, x: Observed, y: Observed, p: tfd.Normal, q: Mapping[str, tfd.Normal], noise: Noise, training: bool
    ) -> dict[str, Estimate]:
        """E ln[p(z | x) p(y | x, z) / q(z)] at z drawn from each q. With q = p it is the GSNN's objective."""
        z = {name: draw(q[name], noise, f"{name}/z") for name in q}
        if len(z) == 1:
            (name,) = z
            p_y = self._decode(x, z[name], training)
            return {name: Estimate(self._y.log_prob(p_y, y), log_ratio(p, q[name], z[name]), p_y)}
        # One batch: given statistics of its own for each draw, the decoder learns to rely on what no test has.
        decoded = self._y.log_prob(self._decode(x, tf.stack(list(z.values())), training), y)
        return {name: Estimate(decoded[i], log_ratio(p, q[name], z[name])) for i, name in enumerate(z)}

    def _estimator(self, x: Observed, y: Observed, training: bool) -> Estimator:
        p = self.x_to_z(x.input, training=training)
        q = self._posterior(x, y, p, training)
        return lambda noise: self._bounds(x, y, p, {"C": q}, noise, training)["C"]

    def term_weights(self) -> dict[str, float]:
        return {name: w for name, w in {"C": 1 - self.gsnn_weight, "GSNN": self.gsnn_weight}.items() if w}

    def terms(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        x, y = batch["x"], batch["y"]
        p = self.x_to_z(x.input, training=training)
        q = {"C": self._posterior(x, y, p, training), "GSNN": p}
        return self._bounds(x, y, p, {name: q[name] for name in self.term_weights()}, noise, training)

    def _prior(self, x: Observed) -> tfd.Normal:
        return self.x_to_z(x.input)

    def _generate(self, x: Observed, z: tf.Tensor, noise: Noise) -> tfd.Distribution:
        return self._decode(x, z, training=False)

    def _reconstruct(self, x: Observed, y: Observed) -> tfd.Distribution:
        return self._generate(x, self._posterior(x, y, self._prior(x), training=False).loc, no_noise)


@register
class GSNN(CVAE):
    """The Gaussian stochastic neural network: a CVAE whose z always comes from the prior p(z | x)."""

    def __init__(self, x_shape: checks.Shape, y_shape: checks.Shape, **options: Any) -> None:
        super().__init__(x_shape, y_shape, gsnn_weight=1.0, **options)

    def _variant(self) -> dict[str, Any]:
        return {}
