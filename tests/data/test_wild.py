"""Wild values and rounding noise."""

import warnings

import numpy as np
import pytest
from helpers import assert_same_weights, make
from hypothesis import given, settings
from hypothesis import strategies as st

from bcde_tf import SemiSupervisedData
from bcde_tf.data.arrays import wild
from bcde_tf.data.arrays.moments import moments

NORMAL = np.random.RandomState(0).randn(600, 3)


def trainer(x, y, **options):
    data = SemiSupervisedData(x[:100], y[:100], validation=(x[100:], y[100:]), **options)
    return make("gsnn", data, {"likelihood": "gaussian"}, epochs=3, learning_rate=0.01)


@pytest.mark.parametrize(
    ("side", "row", "value", "place"),
    [(0, 7, -9999, "x has -9999 in row 7"), (1, 7, 9.97e36, r"y has 9.97e\+36 in row 7"), (1, 107, 50, "validation y")],
)
def test_a_wild_row_is_named_and_changes_nothing(side, row, value, place):
    pairs = [NORMAL[:200].copy(), np.sin(NORMAL[:200])]
    held = 100 - (row < 100)
    x, y = (np.delete(part, row, 0) for part in pairs)
    data = SemiSupervisedData(x[:held], y[:held], validation=(x[held:], y[held:]))
    clean = make("gsnn", data, {"likelihood": "gaussian"}, epochs=3, learning_rate=0.01)
    pairs[side][row, 1] = value
    with pytest.warns(UserWarning, match=place) as caught:
        spoiled = trainer(*pairs)
    assert len(caught) == 1
    assert spoiled.fit().best_loss == clean.fit().best_loss
    assert_same_weights(spoiled.model, clean.model)
    kept = trainer(*pairs, keep_wild=True).data
    assert len(kept.x) + len(kept.validation[0]) == 200


def test_long_tails_sparse_columns_and_second_modes_are_not_wild():
    a, b, c = NORMAL.T
    columns = np.c_[np.exp(1.5 * a), a / np.sqrt((b**2 + c**2) / 2), (a > 2.3) * 1e4 * b, a + 500 * (b > 1.5)]
    assert wild.is_tame(columns, wild.tame_range([columns])).all()


@pytest.mark.parametrize("draw", [lambda g: g.lognormal(0, 3, (200, 300)), lambda g: g.pareto(1.1, (200, 300))])
def test_the_heaviest_clean_tails_are_hardly_ever_wild(draw):
    columns = draw(np.random.default_rng(0))
    assert (columns > wild.tame_range([columns])[1]).any(0).mean() < 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_noise_is_constant_and_a_small_spread_is_not(dtype):
    x, c = NORMAL[:, 0].astype(dtype), dtype(0.3)
    mean, deviation = moments([np.c_[(x + c) - x, (x + c) - x - c, 1e-20 * x, 1e6 + np.round(x), 1 + 1e-4 * x]])
    np.testing.assert_allclose(deviation, [0, 0, 1e-20 * x.std(), np.round(x).std(), 1e-4 * x.std()], rtol=1e-3)
    assert mean[0] == pytest.approx(0.3)


POWERS = st.lists(st.integers(-30, 30), min_size=3, max_size=3)


@settings(max_examples=25)
@given(POWERS, POWERS, st.sampled_from([0, 1e3, 1e9]), st.sets(st.integers(0, 5), max_size=2), st.data())
def test_any_array_gives_a_sensible_fit_or_a_value_error(x_powers, y_powers, offset, constant, more):
    scale = 10.0 ** np.array(x_powers + y_powers)
    rows = (np.c_[NORMAL, NORMAL[::-1] + NORMAL] * [i not in constant for i in range(6)] + offset) * scale
    train, test = rows[:300].copy(), rows[300:]
    for row, column in more.draw(
        st.lists(st.tuples(st.integers(0, 299), st.sampled_from(sorted({*range(6)} - constant))), max_size=3)
    ):
        train[row, column] += more.draw(st.sampled_from([-1e4, 1e30, np.inf])) * scale[column]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            made = trainer(train[:, :3], train[:, 3:])
        except ValueError:
            assert not np.isfinite(train).all()
            return
    made.fit()
    varying = [i for i in (3, 4, 5) if i not in constant]
    loss = -made.model.log_prob(test[:, :3], test[:, 3:], 10, jit_compile=False).mean()
    assert loss == pytest.approx(np.log(4.13 * test[:, varying].std(0)).sum(), abs=1.5)
