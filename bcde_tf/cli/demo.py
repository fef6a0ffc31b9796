"""`bcde demo`: conditional against hybrid training on MNIST."""

from argparse import Namespace
from typing import Any

import bcde_tf
from bcde_tf import checks, devices
from bcde_tf.cli import inputs
from bcde_tf.methods import make_trainer
from bcde_tf.runtime import start_tensorflow


def _schedules(steps: int) -> dict[str, dict[str, Any]]:
    """A conditional step takes a third of a hybrid one's time, so it gets more. Each was chosen on validation."""
    hybrid = {"learning_rate": 8e-3, "kl_warmup_fraction": 0.5, "pair_weight": 2, "conditional_weight": 3}
    return {
        "conditional": {"epochs": 1, "steps_per_epoch": 2 * steps, "learning_rate": 4e-3, "weight_decay": 0.5},
        "hybrid": {"epochs": 1, "steps_per_epoch": steps, **hybrid},
    }


def run(arguments: Namespace) -> inputs.Result:
    schedules = _schedules(checks.integer("--steps", arguments.steps, 2))
    data = bcde_tf.load_task("mnist", task="q2", n_labeled=5000, seed=arguments.seed)
    assert data.test is not None
    start_tensorflow()
    devices.announce()
    result: inputs.Result = {}
    models = {}
    for name, method in (("conditional", "conditional"), ("hybrid", "hybrid_factored")):
        trainer = make_trainer(
            method,
            data,
            {"hidden_size": 256, "likelihood": "bernoulli"},
            validation_samples=10,
            preset="automatic",
            seed=arguments.seed,
            directory=arguments.out / name / "quick",
            **schedules[name],
        )
        trainer.fit()
        trainer.model.save(arguments.out / name / "model.keras")
        result[f"{name}_test_loss"] = inputs.loss(trainer.model.log_prob(*data.test, seed=arguments.seed))
        models[name.capitalize()] = trainer.model
    picture = arguments.out / "completions.png"
    bcde_tf.plot_completions(models, data, picture, n_images=14, seed=arguments.seed)
    return result | {"picture": str(picture)}
