"""The parts of the protocol that the reference files cannot show."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import binary_data, make

from bcde_tf.models.distributions import stateless_noise
from bcde_tf.training.batches import Pool, draw_batches
from bcde_tf.training.optimizer import Adam, FlatAdam, clip
from bcde_tf.training.settings import PRESETS, Settings
from bcde_tf.training.tie import tie_by_name


def plan(trainer):
    return [
        ({name: len(pool) for name, pool in p.pools.items()}, p.objective.weights, p.steps_per_epoch)
        for p in trainer.phases
    ]


PAIRS = {"x": 40, "y": 40}


def test_conditional_training_sees_only_the_pairs():
    assert plan(make(epochs=1)) == [(PAIRS, {"C": 1}, 4)]


@pytest.mark.parametrize("unlabeled", [60, 0])
def test_pretraining_sees_every_x_and_y(unlabeled):
    trainer = make("pretrained", binary_data(40, unlabeled, unlabeled), epochs=1, pretrain_epochs=1)
    rows = 40 + unlabeled
    pretraining = {"x_unlabeled": rows, "y_unlabeled": rows}, {"Jx_unlabeled": 1, "Jy_unlabeled": 1}, rows // 10
    assert plan(trainer) == [pretraining, (PAIRS, {"C": 1}, 4)]


@pytest.mark.parametrize(
    ("sizes", "weights", "steps"),
    [
        ((60, 60), {"Jx_unlabeled": 0.6, "Jy_unlabeled": 0.6, "Jxy": 0.1, "Jx_labeled": 0.3, "C": 0.3}, 10),
        ((20, 60), {"Jx_unlabeled": 0.2, "Jy_unlabeled": 0.6, "Jxy": 0.1, "Jx_labeled": 0.3, "C": 0.3}, 10),
        ((40, 0), {"Jx_unlabeled": 0.5, "Jxy": 0.125, "Jx_labeled": 0.375, "C": 0.375}, 8),
        ((0, 0), {"Jxy": 0.25, "Jx_labeled": 0.75, "C": 0.75}, 4),
    ],
)
def test_hybrid_weights_follow_the_pools(sizes, weights, steps):
    unlabeled = {name: size for name, size in zip(("x_unlabeled", "y_unlabeled"), sizes, strict=True) if size}
    trainer = make("hybrid", binary_data(40, *sizes), epochs=1, alpha=0.25)
    assert plan(trainer) == [(PAIRS | unlabeled, pytest.approx(weights), steps)]


def test_batches_are_independent_draws_without_replacement_and_pairs_stay_paired():
    rows = np.arange(30)
    pools = {"x": Pool(rows), "y": Pool(-rows), "x_unlabeled": Pool(rows[:12], rows[12:]), "y_unlabeled": Pool(rows)}
    batches = draw_batches(pools, 10, seed=0, steps=range(50))
    np.testing.assert_array_equal(batches["y"], -batches["x"])
    for name in ("x", "x_unlabeled", "y_unlabeled"):
        assert all(len(set(batch)) == 10 for batch in batches[name])
        assert set(batches[name].ravel()) == set(rows)
    assert (batches["x_unlabeled"] == batches["y_unlabeled"]).mean() < 0.1
    np.testing.assert_array_equal(draw_batches(pools, 10, 0, [7])["x"][0], batches["x"][7])
    assert draw_batches(pools, 100, 0, [0])["x"].shape == (1, 30)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_noise_is_standard_and_independent_across_seeds_steps_and_names(jit_compile):
    @tf.function(jit_compile=jit_compile, autograph=False)
    def draws():
        keys = [(0, 0, "C/z1"), (1, 0, "C/z1"), (0, 1, "C/z1"), (0, 0, "C/z2"), (2**32 - 1, 0, "C/z1")]
        return [stateless_noise(seed, step, xla=jit_compile)(name, [20_000]) for seed, step, name in keys]

    np.testing.assert_allclose(np.cov(draws()), np.eye(5), atol=0.04)


def test_gradients_are_clipped_by_norm_and_then_by_entry():
    clipped, norm = clip({"a": tf.constant([-24.0, 4.0]), "b": tf.constant([12.0, 28.0, 8.0, 4.0])})
    assert float(norm) == pytest.approx(40)
    np.testing.assert_allclose([*clipped["a"], *clipped["b"]], [-0.9, 0.4, 0.9, 0.9, 0.8, 0.4], rtol=1e-6)


@pytest.mark.parametrize("kind", [Adam, FlatAdam])
def test_adam_uses_the_clipped_gradient_and_decays_only_kernels(kind):
    variables = {"kernel": tf.Variable([1.0]), "beta": tf.Variable([1.0])}
    adam = kind(variables, weight_decay=0.5)
    adam.apply({"kernel": tf.constant([2.0]), "beta": tf.constant([0.5])}, tf.constant(0), tf.constant(0.1))
    np.testing.assert_allclose([adam.state[n].numpy() for n in ("m/kernel", "m/beta")], [[0.09], [0.05]], rtol=1e-5)
    np.testing.assert_allclose([variables["kernel"], variables["beta"]], [[0.85], [0.9]], rtol=1e-4)


def test_the_flat_update_of_a_small_model_changes_no_result(monkeypatch):
    losses = [make("hybrid", epochs=3, weight_decay=0.1).fit()["loss"]]
    monkeypatch.setattr("bcde_tf.training.optimizer.MAX_FLAT_WEIGHTS", 0)
    trainer = make("hybrid", epochs=3, weight_decay=0.1)
    assert isinstance(trainer.phases[0].optimizer, Adam)
    np.testing.assert_allclose(trainer.fit()["loss"], losses[0], rtol=1e-5)


def test_schedules():
    settings = Settings(1, 1, 1, 1, learning_rate=2, warmup_steps=10, decay_fraction=0.5, kl_warmup_fraction=0.2)
    steps = np.array([0, 9, 10, 50, 75, 99])
    np.testing.assert_allclose(settings.rates(steps, 100), [0.2, 2, 2, 2, 1, 0.04])
    np.testing.assert_allclose(settings.kl_weights(steps, 100), [0.2, 0.56, 0.6, 1, 1, 1])
    paper = Settings(1, 1, 1, 1)
    assert (set(paper.rates(steps, 100)), set(paper.kl_weights(steps, 100))) == ({5e-4}, {1})


@pytest.mark.parametrize(
    ("pairs", "validation_pairs"), [(3, 1), (240, 60), (50_000, 2000), (10**7, 2000), (10**7, 10**6)]
)
def test_automatic_runs_are_long_enough_and_validated_each_epoch(pairs, validation_pairs):
    settings = Settings.resolve({}, PRESETS["automatic"], rows=pairs, pairs=pairs, validation_pairs=validation_pairs)
    # The length is rounded up to whole epochs.
    assert settings.epochs * settings.steps_per_epoch >= 1000
    assert (settings.epochs - 1) * settings.steps_per_epoch < 15_000
    assert settings.validate_every == 1
    assert settings.epochs >= 30 or validation_pairs > 10_000


def test_tie_map_pairs_every_trainable_variable_with_a_copy():
    trainer = make("hybrid", epochs=1)
    assert {a.ref() for a, _ in trainer.tie_map.values()} == {v.ref() for v in trainer.model.trainable_weights}
    conditional, joint = trainer.tie_map["x_to_z2/hidden_0/kernel"]
    assert joint is trainer.joint.x_to_z2.body.hidden[0].kernel
    trainer._start()
    assert (conditional != joint).numpy().all()


def test_automatic_start_shares_weights_and_sets_output_biases():
    trainer = make("hybrid")
    trainer._start()
    assert all((a == b).numpy().all() for a, b in trainer.tie_map.values())
    mean = np.concatenate([trainer.data.y, trainer.data.y_unlabeled]).mean(0)
    np.testing.assert_allclose(tf.sigmoid(trainer.tie_map["z1_to_y/logits/bias"][0]), mean, rtol=1e-5)


def test_tie_fails_on_a_missing_or_misshapen_partner():
    with pytest.raises(ValueError, match="no partner for the BCDE's a"):
        tie_by_name({"a": tf.Variable([1.0])}, {"b": tf.Variable([1.0])})
    with pytest.raises(ValueError, match=r"a has shape \(1,\) in the BCDE but \(2,\)"):
        tie_by_name({"a": tf.Variable([1.0])}, {"a": tf.Variable([1.0, 2.0])})
