"""The bottleneck joint density estimator (Section 3.2): x <- z2 -> z1 -> y."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from bcde_tf import checks
from bcde_tf.data.alignment import aligned, index_of
from bcde_tf.likelihoods.base import register
from bcde_tf.models import proposal
from bcde_tf.models.base import LatentModel
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.distributions import Noise, draw, merge, sample, stateless_noise, tfd
from bcde_tf.models.importance import Estimator, ImportanceSampler
from bcde_tf.models.ladder import Bound, Estimate, Evidence, Ladder
from bcde_tf.models.networks import Network
from bcde_tf.models.space import Observed, as_tensor_type

CANDIDATES_A_DRAW = 64


@register
class BJDE(LatentModel):
    """p(x, y): each network of a BCDE under the same name, and those that p(x) and p(y) need.

    Hybrid training makes one, as `HybridTrainer.joint`.

    Args:
        factored: As for a `BCDE`.
        unlabeled_y: Whether the bound Jy is trained. Under standard inference only it uses `z1_to_z2`.
        **options: Those of `LatentModel`.
    """

    def __init__(
        self,
        x_shape: checks.Shape,
        y_shape: checks.Shape,
        *,
        factored: bool = False,
        unlabeled_y: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(x_shape, y_shape, **options)
        self._add_links(checks.flag("factored", factored), checks.flag("unlabeled_y", unlabeled_y), {})

    @classmethod
    def beside(cls, model: BCDE, *, unlabeled_y: bool, share: bool = False) -> Self:
        """The sibling of `model`, on the same spaces. With `share` it has the BCDE's networks, and not new ones."""
        joint = cls.__new__(cls)
        joint._start(model._factory, model.notes, model._mask)
        joint._add_links(model.factored, unlabeled_y, model.parts.networks if share else {})
        return joint

    def _add_links(self, factored: bool, unlabeled_y: bool, shared: Mapping[str, Network]) -> None:
        self.factored, self._unlabeled_y = factored, unlabeled_y
        names = ["x_to_z2", "y_to_z1", "z2_to_x", "z2_to_z1", "z1_to_y"]
        names += ["z1_to_z2"] * (factored or unlabeled_y) + ["xy_to_z2"] * (not factored)
        self._add_networks({name: shared.get(name) or self._factory(name, "joint") for name in sorted(names)})
        self._sampler = ImportanceSampler(self._estimator)

    def _variant(self) -> dict[str, Any]:
        return {"factored": self.factored, "unlabeled_y": self._unlabeled_y}

    def _Jx(self, x: Evidence) -> Bound:
        """ln p(x) >= Jx = E ln[p(z) p(x | z) / q(z | x)]."""
        return Bound(q_z2=x.z2, p_z2=tfd.Normal(0.0, 1.0), x=x)

    def _Jy(self, y: Evidence) -> Bound:
        """ln p(y) >= Jy = E ln[p(z) p(y | z) / q(z | y)], where the factored q(z | y) is p(z) l(z; y) (Eq. 14)."""
        prior = tfd.Normal(0.0, 1.0)
        return Bound(q_z2=merge(y.z2, prior) if self.factored else y.z2, p_z2=prior, y=y)

    def _Jxy(self, ladder: Ladder, x: Evidence, y: Evidence) -> Bound:
        """ln p(x, y) >= Jxy = E ln[p(z) p(x | z) p(y | z) / q(z | x, y)] (Eq. 9)."""
        return Bound(q_z2=ladder.posterior(x, y, self.factored), p_z2=tfd.Normal(0.0, 1.0), x=x, y=y)

    def bounds(self, batch: Mapping[str, Observed], training: bool) -> tuple[Ladder, dict[str, Bound]]:
        """Every bound that a batch allows, and the ladder that draws them."""
        ladder = self._ladder(training)
        xs = ladder.encode_x({name: batch[name] for name in batch if name in ("x", "x_unlabeled")})
        ys = ladder.encode_y(
            {name: batch[name] for name in batch if name in ("y", "y_unlabeled")},
            up_to_z2={"y", "y_unlabeled"} if self.factored else {"y_unlabeled"},
        )
        bounds = {}
        if "x_unlabeled" in batch:
            bounds["Jx_unlabeled"] = self._Jx(xs["x_unlabeled"])
        if "y_unlabeled" in batch:
            bounds["Jy_unlabeled"] = self._Jy(ys["y_unlabeled"])
        if "x" in batch:
            bounds["Jxy"] = self._Jxy(ladder, xs["x"], ys["y"])
            bounds["Jx_labeled"] = self._Jx(xs["x"])
        return ladder, bounds

    def terms(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        ladder, bounds = self.bounds(batch, training)
        return ladder.estimate(bounds, noise)

    def log_prob(
        self,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        importance_samples: int = 100,
        *,
        seed: int = 0,
        jit_compile: bool | None = None,
    ) -> np.ndarray:
        """ln p(x), ln p(y) or ln p(x, y) in nats, (n,): a stochastic lower bound that tightens with more samples."""
        parts, y = self.parts, aligned("y", y, index_of(x))
        given = {side: parts.spaces[side].check(side, rows) for side, rows in (("x", x), ("y", y)) if rows is not None}
        if not given:
            raise ValueError("log_prob needs x, y or both")
        if len(given) == 2:
            checks.same_length("x", given["x"], "y", given["y"])
        return self._sampler(
            parts, given, importance_samples, seed, jit_compile, *(() if "x" in given else self._fit())
        )

    def sample(self, n: int = 1, *, seed: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """n draws (x, y) from p(x, y). Without a seed, each call gives new ones."""
        return self._dream(n, checks.sampling_seed(seed, 1, checks.integer("n", n), self._x.size + self._y.size))[1:]

    def sample_x(self, y: ArrayLike, n_samples: int = 1, *, seed: int | None = None) -> np.ndarray:
        """Draws from p(x | y), (n_samples, n, ...). Each picks its z2 among draws of q(z2 | y), by their weights."""
        rows, count = self._y.check("y", y), checks.integer("n_samples", n_samples)
        key = checks.sampling_seed(seed, count, len(rows), self._x.size)
        result, fitted = self._x.empty(count * len(rows)), self._fit()
        for block, index in enumerate(self._blocks(len(result), CANDIDATES_A_DRAW)):
            bound = self._bound({"y": self._y.observe(as_tensor_type(rows[index % len(rows)]))}, *fitted)
            noise = stateless_noise(key, block, (CANDIDATES_A_DRAW,))
            log_weights = self._ladder(False).estimate({"J": bound}, noise)["J"].value().numpy()
            picked = np.argmax(log_weights + np.random.default_rng([key, block]).gumbel(size=log_weights.shape), 0)
            z2 = draw(bound.q_z2, noise, "J/z2").numpy()[picked, np.arange(len(index))]
            result[index] = self._x.restore(sample(self.z2_to_x(z2), key, block))
        return result.reshape(count, len(rows), *self._x.shape)

    def _ladder(self, training: bool) -> Ladder:
        return Ladder(self.parts.networks, self._x, self._y, training)

    def _bound(self, given: Mapping[str, Observed], *fitted: tf.Tensor) -> Bound:
        """The one bound that explains all that is given."""
        if fitted:
            from_y = self._ladder(False).encode_y(given, up_to_z2=set())["y"]
            return self._Jy(from_y._replace(z2=proposal.q_z2(self.y_to_z1, given["y"], *fitted)))
        if len(given) == 2:
            return self.bounds(given, False)[1]["Jxy"]
        (bound,) = self.bounds({f"{side}_unlabeled": rows for side, rows in given.items()}, False)[1].values()
        return bound

    def _estimator(self, given: Mapping[str, Observed], *fitted: tf.Tensor) -> Estimator:
        ladder, bound = self._ladder(False), self._bound(given, *fitted)
        return lambda noise: ladder.estimate({"J": bound}, noise)["J"]

    def _fit(self) -> tuple[np.ndarray, ...]:
        """What stands in for `z1_to_z2`, where there is none."""
        if "z1_to_z2" in self._names:
            return ()
        z2, _, y = self._dream(proposal.draws_needed(self._y.size), 0)
        blocks = (self._y.observe(as_tensor_type(y[index])) for index in self._blocks(len(y)))
        return proposal.fit(self.y_to_z1, blocks, z2)

    def _dream(self, n: int, key: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z2, x, y = np.empty((n, self._factory.latent_size), np.float32), self._x.empty(n), self._y.empty(n)
        for block, index in enumerate(self._blocks(n)):
            noise = stateless_noise(key, block)
            z2[index] = top = noise("z2", z2[index].shape)
            x[index] = self._x.restore(sample(self.z2_to_x(top), key, 2 * block))
            given = self._y.given(self._x.observe(x[index]))
            p_y = self.z1_to_y(draw(self.z2_to_z1(top), noise, "z1"), given=given)
            y[index] = self._y.restore(sample(p_y, key, 2 * block + 1))
        return z2, x, y
