"""The baselines' training: on the pairs alone (Eq. 8), optionally after pre-training on x and y apart."""

import dataclasses
from typing import Any

from bcde_tf import checks
from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.bjde import BJDE
from bcde_tf.models.conditional import ConditionalModel
from bcde_tf.training.batches import Pool
from bcde_tf.training.objective import Objective, by_model
from bcde_tf.training.trainer import Trainer, suited_data


class ConditionalTrainer(Trainer):
    """Trains a BCDE, a CVAE or a GSNN on its own objective.

    Args:
        pretrain_epochs: First train a BCDE's own networks on Jx + Jy, over every x and y, paired or not. That phase
            has its own optimizer and runs through the schedule of rates by itself.
        pretrain_steps_per_epoch: By default, one pass over the larger of those two sets.
        pretrain_learning_rate: That phase's peak rate, if not `learning_rate`. A lower rate after it forgets less.
        **options: `preset`, `directory`, `checkpoint_seconds`, `verbose`, `augment`, and any field of `Settings`.
    """

    def __init__(
        self,
        model: ConditionalModel,
        data: SemiSupervisedData,
        *,
        pretrain_epochs: int = 0,
        pretrain_steps_per_epoch: int | None = None,
        pretrain_learning_rate: float | None = None,
        **options: Any,
    ) -> None:
        data = suited_data(model, data)
        super().__init__(model, data, rows=len(data.x), **options)
        if checks.integer("pretrain_epochs", pretrain_epochs, 0):
            self._add_pretraining(int(pretrain_epochs), pretrain_steps_per_epoch, pretrain_learning_rate)
        variables = by_model({"bcde": model.parts.trainable_weights()})
        objective = Objective({"bcde": model.parts}, model.terms, model.term_weights(), variables)
        pools, settings = {"x": Pool(data.x), "y": Pool(data.y)}, self.settings
        self._add_phase("training", objective, pools, settings, settings.epochs, settings.steps_per_epoch)

    def _add_pretraining(self, epochs: int, steps: int | None, rate: float | None) -> None:
        model, data, settings = self.model, self.data, self.settings
        if not isinstance(model, BCDE):
            raise ValueError(f"pretrain_epochs needs a BCDE: a {type(model).__name__} has no bound on ln p(y)")
        if rate is not None:
            if settings.optimizer is not None:
                raise ValueError("pretrain_learning_rate has no effect with an optimizer of your own")
            rate = checks.real("pretrain_learning_rate", rate, positive=True)
            settings = dataclasses.replace(settings, learning_rate=rate)
        joint = BJDE.beside(model, unlabeled_y=True, share=True)
        pools = {"x_unlabeled": Pool(data.x_unlabeled, data.x), "y_unlabeled": Pool(data.y_unlabeled, data.y)}
        if steps is None:
            steps = max(1, max(map(len, pools.values())) // settings.batch_size)
        models, weights = {"bcde": model.parts, "bjde": joint.parts}, {"Jx_unlabeled": 1.0, "Jy_unlabeled": 1.0}
        objective = Objective(models, joint.terms, weights, by_model({"bcde": joint.parts.trainable_weights()}))
        steps = checks.integer("pretrain_steps_per_epoch", steps)
        self._add_phase("pretraining", objective, pools, settings, epochs, steps)

    def _identity(self) -> dict[str, Any]:
        if len(self.phases) == 1:
            return {"pretrain_epochs": 0}
        phase = self.phases[0]
        return {
            "pretrain_epochs": phase.epochs,
            "pretrain_steps_per_epoch": phase.steps_per_epoch,
            "pretrain_learning_rate": None if phase.settings is self.settings else phase.settings.learning_rate,
        }
