"""Hybrid training (Section 3.3): the BCDE learns p(y | x) while softly tied to a BJDE that learns p(x, y).

The loss is Eq. 13, negated and divided by the size N of the training set:

    λ tie - u_x Jx(x_u) - u_y Jy(y_u) - l [α Jxy(x, y) + (1 - α) (Jx(x) + C(x, y))]

with N = n_l + max(n_xu, n_yu), u_x = n_xu / N, u_y = n_yu / N and l = n_l / N.
"""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from bcde_tf import checks
from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.bjde import BJDE
from bcde_tf.models.distributions import Noise, stateless_noise
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.space import Observed
from bcde_tf.training import tie
from bcde_tf.training.batches import Pool
from bcde_tf.training.objective import Objective, by_model
from bcde_tf.training.trainer import Trainer, suited_data


class HybridLoss:
    """The module's formula as a function of a batch, for a training loop of your own.

    Args:
        data: Its sizes give the terms' weights.
        tie_strength: The paper's λ (Eq. 12). A mapping gives λ by the longest prefix of each name in `tie_map`, and
            leaves the other names at 0.01. `math.inf` is a hard tie: partners are one variable.
        alpha: The paper's α (Eq. 13): how much of the pairs' weight goes to Jxy, and not to Jx + C.
        pair_weight: A factor on l, the weight of the pairs. The paper's is 1.
        conditional_weight: A further factor on the weight of C, which a wide x would drown. The paper's is 1.

    Attributes:
        joint: The BJDE.
        tie_map: NETWORK/LAYER/WEIGHT -> (BCDE variable, BJDE variable), for every trainable BCDE variable.
        trainable_variables: Those of both models.
    """

    def __init__(
        self,
        model: BCDE,
        data: SemiSupervisedData,
        *,
        tie_strength: tie.Strength = tie.PAPER_STRENGTH,
        alpha: float = 0.5,
        pair_weight: float = 1.0,
        conditional_weight: float = 1.0,
    ) -> None:
        self.data = data = suited_data(model, data)
        if not isinstance(model, BCDE):
            raise ValueError(f"hybrid training needs a BCDE; train a {type(model).__name__} with ConditionalTrainer")
        strength, alpha = tie.check_strength(tie_strength), checks.real("alpha", alpha, 1)
        pair_weight = checks.real("pair_weight", pair_weight, positive=True)
        conditional_weight = checks.real("conditional_weight", conditional_weight, positive=True)
        self.options = {"tie_strength": strength, "alpha": alpha}
        self.options |= {"pair_weight": pair_weight, "conditional_weight": conditional_weight}
        hard = strength == math.inf
        self.model, self.joint = model, BJDE.beside(model, unlabeled_y=len(data.y_unlabeled) > 0, share=hard)
        models = {"bcde": model.parts, "bjde": self.joint.parts}
        trainable = {owner: parts.trainable_weights() for owner, parts in models.items()}
        self.tie_map = tie.tie_by_name(trainable["bcde"], trainable["bjde"])
        ties = [] if hard else tie.ties(self.tie_map, strength)
        if alpha == 1 and ties and not any(each.strength for each in ties):
            raise ValueError("with alpha=1 and tie_strength=0 nothing would train the BCDE")

        self.rows = len(data.x) + max(len(data.x_unlabeled), len(data.y_unlabeled))
        labeled = pair_weight * len(data.x) / self.rows
        weights = {"C": labeled * (1 - alpha), "Jxy": labeled * alpha, "Jx_labeled": labeled * (1 - alpha)}
        weights["C"] *= conditional_weight
        self.pools = {"x": Pool(data.x), "y": Pool(data.y)}
        for side, unlabeled in (("x", data.x_unlabeled), ("y", data.y_unlabeled)):
            if len(unlabeled):
                self.pools[f"{side}_unlabeled"] = Pool(unlabeled)
                weights[f"J{side}_unlabeled"] = len(unlabeled) / self.rows
        bounds = self._shared_bounds if hard else self._bounds
        self.objective = Objective(models, bounds, weights, by_model(trainable), ties)
        self.trainable_variables = list(self.objective.variables.values())

    def __call__(self, *batch: Any, **options: Any) -> tf.Tensor:
        """The loss, a scalar. The arguments are those of `terms`."""
        return self.terms(*batch, **options)["loss"]

    def terms(
        self, x: Any, y: Any, x_unlabeled: Any = None, y_unlabeled: Any = None, *, seed: Any, training: bool = True
    ) -> dict[str, tf.Tensor]:
        """The loss and each of its terms unweighted, under the names that a `History` has.

        Args:
            x, y, x_unlabeled, y_unlabeled: Batches in the user's units, one of each kind that `data` has.
            seed: A whole number or tensor that decides the noise. Give each step another, such as its number.
            training: Whether batch norm uses the batch's statistics, and updates its moving ones.
        """
        given = {"x": x, "y": y, "x_unlabeled": x_unlabeled, "y_unlabeled": y_unlabeled}
        batch = {name: tf.convert_to_tensor(rows) for name, rows in given.items() if rows is not None}
        shapes = {name: tuple(rows.shape) for name, rows in batch.items()}
        if {name: shape[1:] for name, shape in shapes.items()} != {n: pool.shape for n, pool in self.pools.items()}:
            wanted = {name: ("n", *pool.shape) for name, pool in self.pools.items()}
            raise ValueError(f"the loss needs batches of the shapes {wanted}, as its data has, not {shapes}")
        if any(shape[0] is None for shape in shapes.values()):
            raise ValueError("the loss needs batches of a known size: use batch(size, drop_remainder=True)")
        checks.same_length("x", batch["x"], "y", batch["y"])
        return self.objective.terms(batch, stateless_noise(0, seed), training=training)

    def _bounds(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        return self.model.terms(batch, noise, training) | self.joint.terms(batch, noise, training)

    def _shared_bounds(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        """Under a hard tie the pairs are encoded once: C has the posterior of Jxy, and q(z2 | x) is its prior."""
        ladder, bounds = self.joint.bounds(batch, training)
        conditional = bounds["Jxy"]._replace(p_z2=bounds["Jx_labeled"].q_z2, x=None)
        return ladder.estimate(bounds | {"C": conditional}, noise)


class HybridTrainer(Trainer):
    """Trains a BCDE on pairs and, through its BJDE, on unpaired x and y.

    The paper's λ suits thousands of pairs. With hundreds it is far too weak, and the BCDE overfits as if there were no
    BJDE: give `tie_strength=math.inf` and a `pair_weight` of 3 to 10, or let `DensityEstimator` choose.

    Args:
        tie_strength, alpha, pair_weight, conditional_weight: As for `HybridLoss`.
        shared_start: Start the BJDE from the BCDE's weights. By default, as the preset says.
        **options: `preset`, `directory`, `checkpoint_seconds`, `verbose`, `augment`, and any field of `Settings`.

    Attributes:
        joint, tie_map: As for `HybridLoss`.
    """

    def __init__(
        self,
        model: BCDE,
        data: SemiSupervisedData,
        *,
        tie_strength: tie.Strength = tie.PAPER_STRENGTH,
        alpha: float = 0.5,
        pair_weight: float = 1.0,
        conditional_weight: float = 1.0,
        shared_start: bool | None = None,
        **options: Any,
    ) -> None:
        weights = {"alpha": alpha, "pair_weight": pair_weight, "conditional_weight": conditional_weight}
        loss = HybridLoss(model, data, tie_strength=tie_strength, **weights)
        super().__init__(model, loss.data, rows=loss.rows, **options)
        self.joint, self.tie_map, self._options, settings = loss.joint, loss.tie_map, loss.options, self.settings
        shared_start = self._preset.shared_start if shared_start is None else shared_start
        self._shared_start = checks.flag("shared_start", shared_start)
        self._add_phase("training", loss.objective, loss.pools, settings, settings.epochs, settings.steps_per_epoch)

    def _start(self) -> None:
        super()._start()
        if self._shared_start:
            for conditional, joint in self.tie_map.values():
                joint.assign(conditional)

    def _identity(self) -> dict[str, Any]:
        return self._options | {"shared_start": self._shared_start}
