"""A guess about the data is never certain, and a value that the user gave is never dropped."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit, houses
from scipy import integrate

import bcde_tf
from bcde_tf.cli.main import main


def coverage(estimator, x, y):
    low, high = estimator.quantiles(x, [0.05, 0.95])
    return ((low <= y) & (y <= high)).mean()


@pytest.mark.parametrize(("sign", "digits"), [(1, 2), (-1, 0)])
def test_large_claims_count_in_one_distribution_with_a_heavy_tail(sign, digits, tmp_path):
    x, price = houses(300, 0)
    y = sign * (1000 + 200 * price).round(digits).to_numpy(copy=True)
    y[::60] = sign * np.array([190_411, 152_078, 84_524, 135_427, 102_905])
    with pytest.warns(UserWarning, match="heavy tail"):
        fit(x, y).save(tmp_path / "m.keras")
    estimator = bcde_tf.load_model(tmp_path / "m.keras")
    assert estimator.predict(x).mean() == pytest.approx(y.mean(), rel=0.3)

    one, levels = estimator.predict_distribution(0 * x[:1]), np.array([0.001, 0.005, 0.1, 0.5, 0.9, 0.995, 0.999])
    quantiles = one.quantile(levels)[:, 0]
    assert quantiles[4] - quantiles[2] < 250
    np.testing.assert_allclose([one.cdf(each)[0] for each in quantiles], levels, atol=0.008 if not digits else 1e-4)
    draws = one.sample(100_000, seed=0)
    assert (draws.mean(), (draws % 1 == 0).all()) == (pytest.approx(one.mean()[0], rel=0.1), not digits)
    far = np.sort(sign * np.arange(2e4, 2e5 + 1, 1e3))
    density = np.exp(estimator.log_prob(0 * x.iloc[[0] * len(far)].to_numpy(), far))
    assert integrate.simpson(density, x=far) == pytest.approx(one.cdf(far[-1])[0] - one.cdf(far[0])[0], rel=0.01)


@pytest.mark.parametrize("side", ["size", "price"])
def test_one_stray_value_does_not_spoil_the_rest(side):
    rows, (later, truth) = pd.concat(houses(200, 0), axis=1), houses(300, 1)
    rows.loc[7, side] = 123456.7
    with pytest.warns(UserWarning, match="123457 in row 7"):
        estimator = fit(rows[["size", "age"]], rows["price"])
    assert np.sqrt(np.mean(np.square(estimator.predict(later) - truth))) < 0.36
    assert -50 < estimator.log_prob(rows[7:8], rows["price"][7:8])[0] < 0
    assert estimator.predict_distribution(rows[7:8]).unfamiliar[0] == (side == "size")


def test_fill_keeps_every_given_cell_and_writes_whole_numbers(tmp_path, capsys):
    x, price = houses(120, 0)
    grades = (5 + price).round().astype("Int64").mask(x.index % 10 == 0).mask(x.index % 10 == 1, -9999)
    x.assign(grade=grades).to_csv(path := str(tmp_path / "t.csv"), index=False)
    assert main(["train", path, "--target", "grade", "--effort", "0.01", "--out", str(tmp_path / "run")]) == 0
    assert "taken as blank: -9999" in capsys.readouterr().err
    assert main(["fill", str(tmp_path / "run/model.keras"), path, "--out", str(tmp_path / "out.csv")]) == 0
    found = pd.read_csv(tmp_path / "out.csv")["grade"]
    assert (found.dtype, list(found[grades.notna()])) == (int, list(grades.dropna()))
    assert abs(found - 5 - price)[grades.isna()].max() < 1.5


@pytest.mark.parametrize(("start", "slope", "digits"), [(21, -0.1, 3), (210, -1, 0), (0.2, 0.0038, 5)])
def test_a_guessed_bound_gives_way_to_a_trend_and_a_declared_one_does_not(start, slope, digits):
    x = pd.DataFrame({"day": np.arange(240.0)})
    y = (start + slope * (x["day"] + 2 * np.random.RandomState(0).randn(240))).round(digits).rename("level")
    estimator = fit(x[:200], y[:200])
    assert coverage(estimator, x[220:], y[220:]) > 0.9
    assert estimator.predict_distribution(x[235:]).unfamiliar.all()
    declared = bcde_tf.DensityEstimator(effort=0.01, kinds={"level": "0..1" if slope > 0 else "0.."}, verbose=False)
    found = declared.fit(x[:200], y[:200]).quantiles(x[220:], [0.01, 0.99])
    assert found.max() <= 1 if slope > 0 else found.min() >= 0


def test_intervals_widen_with_the_distance_from_the_pairs_whatever_the_unpaired_rows_are():
    generator = np.random.RandomState(0)
    x = generator.uniform(-1, 1, (200, 1))
    estimator = fit(x, np.cos(3 * x[:, 0]) + 0.05 * generator.randn(200), generator.uniform(-6, 6, (1000, 1)))
    found = estimator.predict_distribution([[0.5], [2.0], [3.0]])
    assert list(found.unfamiliar[[0, 2]]) == [False, True]
    assert 3 * found.std()[0] < found.std()[1] < found.std()[2]


def test_what_only_the_first_days_show_is_learnt_under_times():
    generator, day = np.random.RandomState(0), np.arange(300)
    staff = np.where((day < 60) & (day % 2 == 0), 0, generator.uniform(2, 10, 300))
    estimator = fit(staff[:, None], staff * generator.lognormal(0, 0.2, 300), times=day)
    assert estimator.predict_distribution([[0.0]]).cdf(0)[0] > 0.9


def test_a_blank_gets_its_columns_own_distribution():
    generator = np.random.RandomState(0)
    x = pd.DataFrame({"income": generator.lognormal(0, 1.5, 300), "flag": 1.0 * (generator.rand(300) < 0.25)})
    y = pd.DataFrame({"a": np.log(x["income"]), "b": 20 * x["flag"]}) + 0.2 * generator.randn(300, 2)
    found = fit(x, y).predict_distribution(pd.DataFrame({"income": [np.nan, 1, 1], "flag": [0, np.nan, np.nan]}))
    np.testing.assert_allclose(
        found.quantile([0.25, 0.5, 0.75])[:, 0, 0], y["a"].quantile([0.25, 0.5, 0.75]), atol=0.35
    )
    np.testing.assert_allclose(found.cdf({"b": [0, 2, 18]})["b"][1:], 1 - x["flag"].mean(), atol=0.06)


def test_a_rare_flag_is_familiar_and_a_noisy_group_gets_its_own_width():
    def rows(count, seed):
        x, price = houses(count, seed)
        old = x.index % 7 == 0
        noise = 1.5 * old * np.random.RandomState(seed + 9).randn(count)
        return x.assign(meter=np.where(old, "old", "new"), flag=1 * (x.index % 250 == 1)), price + noise

    estimator, (x, y) = fit(*rows(600, 0)), rows(2100, 1)
    assert coverage(estimator, x[::7], y[::7]) > 0.8
    found = estimator.predict_distribution(x[2:4].assign(size=0, age=0, flag=[0, 1]))
    plain, flagged = found.std()
    # Three rows leave the flag's own effect somewhat uncertain.
    assert (plain < 0.35, flagged < 2.2 * plain, found.unfamiliar.any()) == (True, True, False)


def test_parts_that_add_up_to_a_total_settle_the_last_one():
    generator = np.random.RandomState(0)
    x = pd.DataFrame({"total": generator.randint(10, 60, 100)})
    y = pd.DataFrame([generator.multinomial(n, [0.5, 0.3, 0.2]) for n in x["total"]], columns=list("abc"))
    estimator = fit(x[10:], y[10:])
    found = estimator.predict_distribution(x[:10], given=y[:10][["a", "b"]])
    np.testing.assert_array_equal(found.mean(), y[:10])
    assert (found.log_prob(y[:10]) == 0).all() and (found.log_prob(y[:10] + 1) < -10).all()
    assert (estimator.predict_distribution(x[:10], given=y[:10][["a"]]).std()["c"] > 1).all()
    too_many = estimator.predict_distribution(x[:10], given=y[:10][["a", "b"]] + 30)
    assert (too_many.std()["c"] > 0).all()


def test_a_long_fit_without_bcdes_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("bcde_tf.progress.SECONDS_FOR_A_PACE", 0)
    bcde_tf.DensityEstimator(effort=0.01).fit(*houses(40, 0))
    assert "fitting: 5 cheap fits" in capsys.readouterr().err
