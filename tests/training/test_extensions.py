"""What a researcher changes first."""

import dataclasses
import math

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import QUICK, TINY, assert_same_weights, binary_data, interrupt, make, python

import bcde_tf
from bcde_tf.models import compiled
from bcde_tf.models.distributions import no_noise
from bcde_tf.training.optimizer import clip

optimizers, schedules = tf_keras.optimizers, tf_keras.optimizers.schedules
DATA = binary_data()
BATCH = {name: getattr(DATA, name)[:10] for name in ("x", "y", "x_unlabeled", "y_unlabeled")}


@tf_keras.saving.register_keras_serializable("tests")
@dataclasses.dataclass(frozen=True)
class Probit(bcde_tf.Likelihood):
    outputs = ("probit",)

    def distribution(self, outputs, shift, scale):
        return bcde_tf.models.distributions.tfd.ProbitBernoulli(outputs[0], dtype=tf.float32)


def choices(change):
    """Options of a trainer. Each is another one if `change` is not 1."""
    decay = schedules.ExponentialDecay(0.01 * change, 5, 0.5)
    return {
        "optimizer": {"method": "gsnn", "optimizer": optimizers.Nadam(decay, weight_decay=0.1), "jit_compile": True},
        "schedule": {"method": "gsnn", "learning_rate": decay},
        "ties": {"method": "hybrid_factored", "tie_strength": {"x_to": 10 * change, "z1_to_y/logits": 0}},
        "hard tie": {"method": "hybrid", "tie_strength": math.inf, "pair_weight": 3 * change},
        "likelihood": {"method": "gsnn", "model_options": {"y_likelihood": Probit() if change == 1 else "bernoulli"}},
    }


@pytest.mark.parametrize("choice", choices(1))
def test_a_run_resumes_exactly_and_only_with_the_same_choice(choice, tmp_path):
    interrupt(make(**choices(1)[choice], epochs=3, directory=tmp_path), 1)
    with pytest.raises(ValueError, match="holds another run"):
        make(**choices(2)[choice], epochs=3, directory=tmp_path).fit()
    resumed, whole = make(**choices(1)[choice], epochs=3, directory=tmp_path), make(**choices(1)[choice], epochs=3)
    assert resumed.fit()["loss"] == whole.fit()["loss"]
    assert_same_weights(resumed.model, whole.model)


def test_the_users_optimizer_takes_the_step_on_the_clipped_gradient():
    phase = make("gsnn", optimizer=optimizers.SGD(0.5)).phases[0]
    gradients, _ = clip(phase.objective.gradients(BATCH, no_noise)[1])
    expected = {name: phase.objective.variables[name] - 0.5 * gradient for name, gradient in gradients.items()}
    phase.step(BATCH, no_noise, 0, 0.0)
    for name, value in expected.items():
        np.testing.assert_allclose(phase.objective.variables[name], value, atol=1e-6)


def test_a_schedule_gives_the_rates():
    settings = make(learning_rate=schedules.PiecewiseConstantDecay([1], [0.1, 0.01])).settings
    np.testing.assert_allclose(settings.rates(np.arange(4), 4), [0.1, 0.1, 0.01, 0.01])


def test_the_loss_weighs_each_term_and_each_networks_tie():
    model = bcde_tf.BCDE.for_data(DATA, **TINY)
    loss = bcde_tf.HybridLoss(model, DATA, tie_strength={"z": 2, "z1_to_y": 30}, alpha=0.25, pair_weight=3)
    terms = {name: float(value) for name, value in loss.terms(**BATCH, seed=7).items()}
    strengths = {"x_to_z2": 0.01, "y_to_z1": 0.01, "xy_to_z2": 0.01, "z2_to_z1": 2, "z1_to_y": 30}
    tie = sum(strengths[name.split("/")[0]] * np.sum((a - b) ** 2) / 2 for name, (a, b) in loss.tie_map.items())
    pairs = 0.25 * terms["Jxy"] + 0.75 * (terms["Jx_labeled"] + terms["C"])
    expected = tie + 3 * 0.4 * pairs + 0.6 * (terms["Jx_unlabeled"] + terms["Jy_unlabeled"])
    assert float(loss(**BATCH, seed=7)) == pytest.approx(expected, rel=1e-5)
    assert loss(**BATCH, seed=8) != loss(**BATCH, seed=7)
    with pytest.raises(ValueError, match="needs batches of the shapes"):
        loss(DATA.x, DATA.y, seed=0)


@pytest.mark.parametrize("factored", [False, True])
def test_a_hard_tie_is_two_equal_models_in_one(factored):
    soft, hard = (
        bcde_tf.HybridLoss(bcde_tf.BCDE.for_data(DATA, factored=factored, **TINY), DATA, tie_strength=strength)
        for strength in (1, math.inf)
    )
    assert all(a is b for a, b in hard.tie_map.values())
    for a, b in soft.tie_map.values():
        b.assign(a)
    apart, shared = (loss.terms(**BATCH, seed=0) for loss in (soft, hard))
    assert float(apart.pop("tie")) == 0
    np.testing.assert_allclose(list(shared.values()), list(apart.values()), rtol=1e-5)


def test_a_loop_of_ones_own_resumes_exactly_from_tensorflows_checkpoint(tmp_path):
    def train(until, restore=False):
        loss = bcde_tf.HybridLoss(model := bcde_tf.BCDE.for_data(DATA, **TINY), DATA)
        optimizer = optimizers.Adam(jit_compile=False)
        optimizer.build(loss.trainable_variables)
        checkpoint = tf.train.Checkpoint(model=model, joint=loss.joint, optimizer=optimizer)
        if restore:
            checkpoint.read(str(tmp_path / "own")).assert_consumed()
        while optimizer.iterations < until:
            optimizer.minimize(lambda: loss(**BATCH, seed=optimizer.iterations), loss.trainable_variables)
        checkpoint.write(str(tmp_path / "own"))
        return model

    whole, half = train(2), train(1)
    assert (whole.get_weights()[4] != half.get_weights()[4]).any()
    assert_same_weights(train(2, restore=True), whole)


def test_presets_are_what_epochs_chooses_between():
    assert make(epochs=300).settings == make(preset="paper").settings
    assert make().settings == make(preset="automatic").settings
    for name, preset in bcde_tf.PRESETS.items():
        trainer = make("hybrid", preset=name, epochs=2)
        expected = dataclasses.asdict(preset) | {"epochs": 2, "steps_per_epoch": 10}
        assert expected.items() <= (vars(trainer.settings) | {"shared_start": trainer._shared_start}).items()


def test_models_of_one_architecture_share_a_program_and_nothing_else(monkeypatch):
    def losses(**options):
        return make("gsnn", epochs=2, **options).fit().history

    other = {"seed": 3, "weight_decay": 9.0, "learning_rate": 0.1}
    monkeypatch.setattr(compiled, "_shared", {})
    alone = losses(**other)
    monkeypatch.setattr(compiled, "_shared", {})
    losses(weight_decay=0.1)
    monkeypatch.setattr(compiled.Compiled, "_trace", None)
    np.testing.assert_equal(losses(**other), alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "quick"}, "preset must be one of"),
        ({"tie_strength": {"decoder": 1}}, "no tied name starts; the networks are x_to_z2"),
        ({"tie_strength": {"x": math.inf}}, r"tie_strength\['x'\] must be a finite"),
        ({"pair_weight": 0}, "pair_weight must be"),
        ({"optimizer": "adam"}, "must be one of tf_keras.optimizers"),
        ({"optimizer": optimizers.SGD(), "learning_rate": 0.1}, "learning_rate has no effect"),
        ({"optimizer": optimizers.SGD(use_ema=True)}, "use_ema"),
        ({"learning_rate": schedules.CosineDecay(1, 9), "warmup_steps": 5}, "warmup_steps has no effect"),
        ({"learning_rate": lambda step: 0.1}, "LearningRateSchedule"),
    ],
)
def test_contradictions_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make("hybrid", **options)


def test_mixed_precision_is_refused():
    with pytest.raises(ValueError, match="x_encoder has the precision policy mixed_float16"):
        bcde_tf.BCDE.for_data(DATA, x_encoder=tf_keras.Sequential([tf_keras.layers.Dense(3, dtype="mixed_float16")]))
    model = bcde_tf.BCDE.for_data(DATA, **TINY)
    tf_keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        for call in (lambda: bcde_tf.BCDE.for_data(DATA), lambda: bcde_tf.HybridTrainer(model, DATA, **QUICK)):
            with pytest.raises(ValueError, match="precision policy mixed_bfloat16"):
                call()
    finally:
        tf_keras.mixed_precision.set_global_policy("float32")


def test_several_replicas_are_refused():
    script = """
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import bcde_tf, pytest, helpers
outside, data = helpers.make("gsnn", epochs=1), helpers.binary_data()
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    inside = bcde_tf.BCDE.for_data(data, **helpers.TINY)
    pytest.raises(ValueError, outside.fit).match("2 replicas")
    pytest.raises(ValueError, bcde_tf.HybridTrainer, inside, data).match("2 replicas")
pytest.raises(ValueError, bcde_tf.ConditionalTrainer, inside, data).match("2 replicas")
"""
    result = python("-c", script)
    assert result.returncode == 0, result.stderr
