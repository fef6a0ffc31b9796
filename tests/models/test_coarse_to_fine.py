"""The likelihood from coarse to fine is a distribution, whatever its weights are."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from helpers import QUICK, TINY, make
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV

import bcde_tf
from bcde_tf.data.grid import Grid
from bcde_tf.likelihoods.coarse_to_fine.bits import CoarseToFineBits
from bcde_tf.likelihoods.coarse_to_fine.lattice import Lattice
from bcde_tf.likelihoods.coarse_to_fine.numbers import CoarseToFineBytes, CoarseToFineReals
from bcde_tf.likelihoods.coarse_to_fine.pixel_mixtures import ChannelMixtures, Units
from bcde_tf.models import regression
from bcde_tf.models.distributions import stateless_noise
from bcde_tf.training.objective import Objective


def random_distribution(likelihood, mask, channels=1, with_x=True):
    """One row's, with random outputs and weights, and its grid."""
    mask, generator = np.array(mask, bool), np.random.RandomState(0)
    _, grid = Grid.of_mask(mask, channels * mask.sum(), channels * (~mask).sum())
    layer = likelihood.make_layer(grid)
    for weight in layer.weights:
        weight.assign(0.15 * generator.randn(*weight.shape))
    outputs = [
        tf.constant(0.5 * generator.randn(1, len(likelihood.decoded(grid))), tf.float32) for _ in likelihood.outputs
    ]
    shift, scale = (
        tf.fill([grid.size], value) for value in ((127.5, 64.0) if likelihood.support == "byte" else (0.0, 1.0))
    )
    x = tf.constant(shift[0] + scale[0] * (generator.rand(1, grid.x_size) < 0.5), tf.float32) if with_x else None
    more = (
        {} if likelihood.support == "bit" else {"linear": tf.constant(0.3 * generator.randn(1, grid.size), tf.float32)}
    )
    return likelihood.distribution(outputs, shift, scale, grid=grid, layer=layer, x=x, **more), grid


def probabilities(distribution, rows):
    return np.exp(distribution.log_prob(np.float32(rows)[:, None]).numpy()[:, 0].astype(float))


@pytest.mark.parametrize("with_x", [True, False])
@pytest.mark.parametrize(
    ("mask", "channels"),
    [([[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]], 1), ([1, 0, 0, 0, 0, 0, 0, 0], 1), ([1, 0, 0], 3)],
)
def test_bits_sum_to_one_and_draws_follow_them(mask, channels, with_x):
    distribution, grid = random_distribution(CoarseToFineBits(8), mask, channels, with_x)
    mass = probabilities(distribution, list(itertools.product((0, 1), repeat=grid.size)))
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    codes = distribution.sample(100_000, seed=(0, 0)).numpy()[:, 0] @ 2 ** np.arange(grid.size)[::-1]
    assert abs(np.bincount(codes.astype(int), minlength=len(mass)) / len(codes) - mass).sum() / 2 < 0.03


@pytest.mark.parametrize(
    ("likelihood", "values", "mask", "channels"),
    [
        (CoarseToFineBytes(8), np.arange(256), [[1, 0], [0, 1]], 1),
        (CoarseToFineBytes(8), np.arange(256), [1, 0], 2),
        (CoarseToFineReals(8), np.arange(-8, 8, 0.02), [1, 0, 0], 1),
        (CoarseToFineReals(8), np.arange(-8, 8, 0.02), [1, 0], 2),
    ],
)
def test_two_numbers_sum_to_one_and_draws_follow_them(likelihood, values, mask, channels):
    distribution, _ = random_distribution(likelihood, mask, channels)
    rows, step = np.stack(np.meshgrid(values, values), -1).reshape(-1, 2), values[1] - values[0]
    mass = step**2 * probabilities(distribution, rows)
    assert mass.sum() == pytest.approx(1, abs=2e-3)
    draws = distribution.sample(50_000, seed=(0, 0)).numpy()[:, 0]
    for direction in ([1, 0], [0, 1], [1, -1]):
        for limit in step * (np.round(np.quantile(draws @ direction, [0.1, 0.5, 0.9]) / step) + 0.5):
            assert (draws @ direction < limit).mean() == pytest.approx(mass[rows @ direction < limit].sum(), abs=0.015)


@given(st.lists(st.integers(2, 40), min_size=1, max_size=2), st.sampled_from([2, 4, 8]), st.integers(0, 99))
def test_no_pixel_reads_itself_or_a_later_one_and_each_has_one_level(shape, spacing, seed):
    mask = np.random.RandomState(seed).rand(*shape) < seed / 100
    mask.flat[[0, -1]] = True, False
    _, grid = Grid.of_mask(mask, mask.sum(), (~mask).sum())
    lattice = Lattice.of(grid, spacing, with_x=True)
    assert sorted(lattice.order) == list(range(grid.size)) and len(lattice.anchors)
    earlier = mask.sum() + len(lattice.anchors)
    for level in lattice.levels:
        assert (level.neighbours <= earlier).all()
        earlier += len(level.pixels)


@pytest.mark.parametrize("likelihood", [CoarseToFineBits(8), CoarseToFineReals(8)])
def test_a_levels_distribution_does_not_change_with_its_own_values_or_later_ones(likelihood):
    distribution, grid = random_distribution(likelihood, np.indices((12, 12))[0] < 5)
    lattice = likelihood.lattice(grid, with_x=True)
    canvas = np.random.RandomState(0).rand(1, 1, 1 + 144).astype(np.float32)
    start = 1 + 60 + len(lattice.anchors)
    for number, level in enumerate(lattice.levels):
        later, earlier = (canvas + (np.arange(145) >= first) for first in (start, 1))
        scores = [
            distribution._level(number, level, tf.constant(each)).log_prob(tf.ones([1, 1, len(level.pixels)]))
            for each in (canvas, later, earlier)
        ]
        assert scores[0] == scores[1] != scores[2]
        start += len(level.pixels)


def test_an_inner_pixel_is_surrounded_by_its_four_nearest_neighbours():
    grid = Grid.of_shape((33, 33))
    lattice = Lattice.of(grid, 4)
    for level, distance in zip(lattice.levels, (8, 4, 2, 1), strict=True):
        inner = level.present.all(0)
        offsets = grid.positions[lattice.order[level.neighbours[:4, inner] - 1]] - grid.positions[level.pixels[inner]]
        assert inner.any() and not offsets.sum(0).any() and (np.square(offsets).sum(-1) == distance).all()


def walks(rows, seed):
    values = np.random.RandomState(seed).randn(rows, 24).cumsum(1)
    return values[:, :8], values[:, 8:]


def test_a_series_reaches_the_exact_loss_of_a_random_walk_which_independent_values_cannot():
    data = bcde_tf.SemiSupervisedData(*walks(1000, 0))
    model = bcde_tf.BCDE.for_data(
        data, y_likelihood="coarse_to_fine", mask=np.arange(24) < 8, hidden_size=32, latent_size=4
    )
    bcde_tf.ConditionalTrainer(model, data, learning_rate=5e-3, verbose=False).fit()
    x, y = walks(1000, 1)
    assert -model.log_prob(x, y).mean() == pytest.approx(16 * 0.5 * np.log(2 * np.pi * np.e), abs=0.8)
    steps = np.diff(np.c_[x[:, -1:], model.sample(x, seed=0)[0]])
    np.testing.assert_allclose(steps.std(0), 1, atol=0.2)


@pytest.mark.parametrize("method", ["pretrained", "hybrid", "cvae"])
def test_every_trainer_trains_it_and_unpaired_y_does_too(method):
    images = np.random.RandomState(0).randint(0, 256, (40, 6, 6), np.uint8)
    data = bcde_tf.load_task(images, "centre", n_labeled=10)
    options = {"pretrain_epochs": 1} if method == "pretrained" else {}
    phase = make(method, data, **options).phases[0]
    batch = {name: pool.take(np.arange(4)) for name, pool in phase.pools.items()}
    with tf.GradientTape() as tape:
        terms = phase.objective.terms(batch, lambda _, shape: tf.zeros(shape))
    owner = "bjde" if method == "hybrid" else "bcde"
    own = [v for name, v in phase.objective.variables.items() if name.startswith(owner) and "_to_y/likelihood_" in name]
    gradients = tape.gradient(terms["C" if method == "cvae" else "Jy_unlabeled"], own)
    assert len(own) == 9 and all(tf.convert_to_tensor(gradient).numpy().any() for gradient in gradients)


def test_the_joint_model_draws_and_scores_with_it():
    data = bcde_tf.load_task(np.random.RandomState(0).rand(20, 4, 4), "td")
    joint = bcde_tf.HybridTrainer(bcde_tf.BCDE.for_data(data, **TINY), data, **QUICK).joint
    x, y = joint.sample(3, seed=0)
    assert np.isfinite([joint.log_prob(x, y, 2, jit_compile=False), joint.log_prob(y=y, jit_compile=False)]).all()
    assert joint.sample_x(y, 2).shape == (2, *x.shape)


def test_the_regression_is_as_good_as_scikit_learns_ridge():
    generator = np.random.RandomState(0)
    x = 5 + generator.randn(1200, 40).cumsum(1)
    y = x @ generator.randn(40, 6) * np.geomspace(0.001, 0.1, 6) + generator.randn(1200, 6)
    found = regression.fit(np.float32(x[:200]), np.float32(y[:200]))
    ridge = RidgeCV(np.logspace(-1, 7, 17), alpha_per_target=True).fit(x[:200], y[:200])
    ours, theirs = x[200:] @ found.axes @ found.slopes.mean(0) + found.intercept, ridge.predict(x[200:])
    np.testing.assert_allclose((ours - y[200:]).std(0), (theirs - y[200:]).std(0), rtol=0.02)


def test_training_meets_a_regression_that_errs_as_on_new_pairs():
    generator = np.random.RandomState(0)
    x = generator.randn(1300, 80).astype(np.float32)
    y = x @ generator.randn(80, 8) + 3 * generator.randn(1300, 8)
    data = bcde_tf.SemiSupervisedData(x[:300], y[:300], validation=(x[300:], y[300:]))
    model = bcde_tf.BCDE.for_data(data, y_likelihood="coarse_to_fine", **TINY)
    errors = []

    def bounds(batch, noise, training):
        errors.append(np.std(batch["y"].target - batch["y"].given["linear"]))
        return model.terms(batch, noise, training)

    objective = Objective({"bcde": model.parts}, bounds, {"C": 1.0}, {})
    for rows in (np.s_[:300], np.s_[300:]):
        objective.terms({"x": x[rows], "y": y[rows]}, stateless_noise(0, 0), training=False)
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


def test_draws_of_many_real_channels_stay_in_range_however_they_lean():
    channels = 16
    shape = tf.concat([tf.zeros([3 * channels, 500]), tf.fill([channels * (channels - 1) // 2, 500], 2.0)], 0)
    units = Units(tf.zeros(channels), tf.ones(channels), pixels=False)
    mixture = ChannelMixtures(tf.zeros([channels, 500]), tf.ones([channels, 500]), shape, 1, units)
    deviations = np.std(mixture.sample(tf.constant([0, 1])), 1)
    np.testing.assert_allclose(deviations / deviations[0], np.sqrt(1 + 4 * np.arange(channels)), rtol=0.2)


def test_too_many_channels_are_refused():
    data = bcde_tf.SemiSupervisedData(*np.random.RandomState(0).randn(2, 20, 4, 17))
    with pytest.raises(ValueError, match="up to 16 channels, not 17"):
        bcde_tf.BCDE.for_data(data, y_likelihood="coarse_to_fine", mask=np.arange(8) < 4)


@pytest.mark.parametrize("channels", [1, 3])
def test_real_channels_train_without_xla(channels):
    data = bcde_tf.SemiSupervisedData(*np.random.RandomState(0).randn(2, 40, 4, channels))
    model = bcde_tf.BCDE.for_data(data, y_likelihood="coarse_to_fine", mask=np.arange(8) < 4, **TINY)
    losses = bcde_tf.ConditionalTrainer(model, data, epochs=5, learning_rate=0.01, **QUICK).fit()["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("side", "anchors"), [(32, 8), (64, 32), (128, 128)])
def test_a_larger_photo_has_more_anchors(side, anchors):
    mask = np.indices((side, side))[0] < side // 2
    _, grid = Grid.of_mask(mask, mask.sum(), (~mask).sum())
    assert len(CoarseToFineBytes().lattice(grid).anchors) == anchors
