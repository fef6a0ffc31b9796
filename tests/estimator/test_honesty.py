"""Answers on a user's own table. Most fits here have no BCDE, which takes seconds to compile."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit, houses
from scipy import stats

from bcde_tf import DensityEstimator


def coverage(estimator, x, y):
    low, high = estimator.quantiles(x, [0.05, 0.95])
    return ((low <= y) & (y <= high)).mean()


@pytest.fixture(scope="module")
def plain():
    return fit(*houses(300, 0))


def test_a_first_blank_gives_the_distribution_without_that_column(plain):
    x, y = houses(400, 1)
    found = plain.predict_distribution(x.assign(size=np.nan))
    np.testing.assert_allclose(found.std(), np.hypot(1, 0.3), rtol=0.1)
    assert abs(found.mean() + x["age"] / 2).mean() < 0.12
    assert coverage(plain, x.assign(size=np.nan), y) == pytest.approx(0.9, abs=0.05)
    assert plain.predict_distribution(x[:1] * np.nan).std().iloc[0] == pytest.approx(y.std(), rel=0.12)


def test_a_blank_level_gives_a_mode_for_each_level():
    x, y = houses(200, 0)
    high = np.arange(200) % 4 == 0
    estimator = fit(x.assign(site=np.where(high, "north", "south")), y + 8 * high)
    below = estimator.predict_distribution(pd.DataFrame({"size": [0, 0], "age": 0, "site": None})).cdf([2, 6])
    np.testing.assert_allclose(below, 0.75, atol=0.05)


def test_blanks_that_mean_something_are_learnt():
    x, y = houses(200, 0)
    hidden = np.arange(200) % 4 == 0
    estimator = fit(x.assign(age=x["age"].mask(hidden)), y + 8 * hidden)
    assert estimator.predict(pd.DataFrame({"size": [0], "age": np.nan})).iloc[0] == pytest.approx(8, abs=0.5)


def test_rows_in_the_wrong_units_are_marked_counted_and_wider(plain):
    x = pd.concat([houses(200, 1)[0], 100 * houses(3, 2)[0]], ignore_index=True)
    with pytest.warns(UserWarning, match="3 of 203 rows are far"):
        table = plain.summary(x)
    widths = table["price_q95"] - table["price_q05"]
    assert list(table.index[table["unfamiliar"]]) == [200, 201, 202]
    assert widths[200:].min() > 3 * widths[:200].median()


def test_a_long_tail_keeps_its_rows_its_support_and_a_sane_mean():
    x, price = houses(300, 0)
    y = np.exp(2 * price + np.random.RandomState(1).randn(300))
    estimator, (later, _) = fit(x, y), houses(100, 1)
    assert estimator.report_["rows"]["pairs"] == 300
    assert min(estimator.quantiles(later, [1e-6]).min(), estimator.sample(later, 100).min()) > 0
    exact = np.exp(2 * later["size"] - later["age"] + (0.6**2 + 1) / 2)
    assert np.median(estimator.predict(later) / exact) == pytest.approx(1, abs=0.25)
    assert estimator.predict(1000 * later).max() < 100 * y.max()


def test_bounded_targets_stay_within_their_bounds():
    x, price = houses(200, 0)
    y = pd.DataFrame({"share": stats.norm.cdf(2 * price), "stars": np.clip(np.round(3 + price), 1, 5)})
    estimator = DensityEstimator(effort=0.01, kinds={"stars": "1..5"}, verbose=False).fit(x, y)
    for share, stars in (estimator.quantiles(3 * x, [0, 1]).T, estimator.sample(3 * x, 50, seed=0).T):
        assert 0 <= share.min() < share.max() <= 1
        assert set(stars.ravel()) <= {1, 2, 3, 4, 5}


@pytest.mark.parametrize(("form", "no", "yes"), [(np.asarray, 0, 1), (pd.Series, -1, 1), (pd.Series, 0, 500)])
def test_a_target_with_two_values_keeps_them_and_has_their_probabilities(form, no, yes):
    (x, y), new = houses(400, 0), houses(200, 1)[0]
    found = fit(x, form(np.where(y + np.random.RandomState(2).randn(400) > 0, yes, no))).predict_distribution(new)
    assert set(found.sample(50, seed=0).ravel()) == set(found.quantile([0.1, 0.9]).ravel()) == {no, yes}
    chance, truth = 1 - found.cdf(no), stats.norm.cdf((new["size"] - new["age"] / 2) / np.hypot(1, 0.3))
    assert abs(chance - truth).mean() < 0.06
    np.testing.assert_allclose((found.mean() - no) / (yes - no), chance, atol=1e-4)
    np.testing.assert_allclose(np.exp(found.log_prob(np.full(200, yes))), chance, atol=1e-4)


def test_ratings_and_scores_stay_on_their_scales():
    x, y = houses(300, 0)
    scales = pd.DataFrame({"stars": (3 + 1.5 * y).round().clip(1, 5), "score": 100 * stats.norm.cdf(1.5 * y)})
    stars, score = fit(x, scales).sample(x, 50, seed=0).T
    assert set(stars.ravel()) == {1, 2, 3, 4, 5}
    assert 0 < score.min() < score.max() <= 100


def test_copies_of_pairs_do_not_pass_for_skill():
    x, y = houses(80, 0)
    rows = np.random.RandomState(0).permutation(400) % 80
    estimator = fit(x.iloc[rows], y.iloc[rows])
    assert coverage(estimator, *houses(500, 1)) == pytest.approx(0.9, abs=0.06)
    assert estimator.report_["rows"]["copies of pairs"] == 320


def test_a_noisy_label_is_never_certain_and_has_probabilities():
    x, price = houses(200, 0)
    estimator = fit(x, np.where((price > 0) ^ (np.arange(200) % 25 == 7), "dear", "cheap"))
    later, truth = houses(300, 1)
    chances = estimator.predict_proba(later)
    assert list(estimator.classes_) == ["cheap", "dear"]
    assert 0.9 < chances.max() < 0.9995
    np.testing.assert_array_equal(estimator.classes_[chances.argmax(1)], estimator.predict(later))
    assert ((chances[:, 1] > 0.5) == (truth > 0)).mean() > 0.85


def patients(count, seed):
    """Each has traits that name them, an effect of their own, and 8 visits."""
    generator = np.random.RandomState(seed)
    traits, effect = generator.randn(count, 3).repeat(8, 0), generator.randn(count).repeat(8)
    dose = generator.randn(8 * count)
    return np.c_[traits, dose], dose + effect + 0.1 * generator.randn(8 * count), np.arange(count).repeat(8)


@pytest.mark.filterwarnings("ignore:A linear-Gaussian model wins")
def test_new_subjects_are_covered_if_the_groups_are_named_and_else_the_report_says_so():
    """The spread of 30 subjects is uncertain by an eighth, so the coverage is a mean over several samples."""
    later, covered = patients(200, 1)[:2], []
    for seed in (6, 5, 4, 3, 2, 0):
        x, y, groups = patients(30, seed)
        named = fit(x, y, groups=groups)
        covered.append(coverage(named, *later))
    assert (named.report_["judged"], np.mean(covered) > 0.85) == ("new groups", True)
    with pytest.warns(UserWarning, match="--group"):
        unnamed = fit(x, y)
    assert "--time" in str(unnamed.report_)
    assert coverage(unnamed, *later) < 0.7


def test_independent_rows_get_no_such_warning_and_a_report_that_holds(plain):
    x, y = houses(2000, 1)
    found = plain.report_["targets"]["price"]
    assert (plain.report_.dependence(), plain.report_["judged"]) == (None, "new rows")
    assert found["error"] == pytest.approx(np.sqrt(np.mean((plain.predict(x) - y) ** 2)), rel=0.1)
    assert found["coverage"] == pytest.approx(coverage(plain, x, y), abs=0.04)
    assert found["cheap_error"] == pytest.approx(0.3, rel=0.1)
    assert plain.report_["validation_loss"] == pytest.approx(-plain.score(x, y), abs=0.1)


def test_later_times_get_wider_intervals_where_the_level_drifts():
    generator, times = np.random.RandomState(0), np.arange(300.0)
    x, y = np.c_[generator.randn(300), times], 0.3 * generator.randn(300).cumsum()
    with pytest.warns(UserWarning, match="--time"):
        shuffled = fit(x, y)
    ordered = fit(x, y, times=times)
    spreads = [each.predict_distribution([[0, 330.0]]).std()[0] for each in (shuffled, ordered)]
    assert (ordered.report_["judged"], spreads[1] > 2 * spreads[0]) == ("later times", True)


def test_weights_count_as_repeats_of_a_row():
    x, y = houses(300, 0)
    second = np.arange(300) % 2
    found = fit(x, y + 4 * second, sample_weight=1 + 3 * second).predict_distribution(0 * x[:1])
    assert (found.mean().iloc[0], found.cdf(2).iloc[0]) == (pytest.approx(3.2, abs=0.3), pytest.approx(0.2, abs=0.07))
