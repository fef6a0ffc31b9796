"""The answers of one distribution agree with each other, and depend on nothing but their own row."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from PIL import Image
from stored_runs import survey

import bcde_tf

NUMBERS = ["mass", "length", "visits"]
X, Y = (part[200:] for part in survey(260))
ODD = X[:4].assign(a=[0.3, np.nan, 9.0, -1.0], site=["North", "South", "North", None])


@pytest.fixture(scope="module")
def estimator():
    """It has the baseline, BCDEs of y and of the residuals, and whitening. It is also made wider than it was."""
    loaded = bcde_tf.load_model(ROOT / "tests/stored/survey-v3/model.keras")
    mixture = loaded._fitted.mixture
    assert {getattr(member, "residual", None) for member in mixture.members} == {None, False, True}
    loaded._fitted = loaded._fitted._replace(mixture=dataclasses.replace(mixture, stretch=mixture.stretch * 1.3))
    return loaded.set_params(verbose=False)


@pytest.mark.parametrize("given", [None, ["length"], ["colour", "visits"]])
def test_means_quantiles_and_probabilities_are_those_of_the_draws(estimator, given):
    found = estimator.predict_distribution(ODD, given and Y[:4][given])
    draws = found.sample(30_000, seed=0)
    numbers, free = draws[..., :3].astype(float), ~np.isin(NUMBERS, given or [])
    deviation = numbers.std(0)[:, free]
    np.testing.assert_allclose((found.mean()[NUMBERS] - numbers.mean(0)).loc[:, free] / deviation, 0, atol=0.04)
    np.testing.assert_allclose(found.std()[NUMBERS].loc[:, free] / deviation, 1, atol=0.08)
    for level, ends in zip((0.05, 0.5, 0.95), found.quantile([0.05, 0.5, 0.95])[..., :3], strict=True):
        assert ((numbers < ends).mean(0) < level + 0.02).all()
        assert ((numbers <= ends).mean(0) > level - 0.02).all()
        below = found.cdf(pd.DataFrame(ends, columns=NUMBERS))[NUMBERS]
        np.testing.assert_allclose(below, (numbers <= ends).mean(0), atol=0.02)
    chances = found.probabilities("colour")
    np.testing.assert_allclose(chances, (draws[..., 3, None] == chances.columns.to_numpy()).mean(0), atol=0.02)
    assert list(found.mean()["colour"]) == list(chances.idxmax(axis=1))


def test_log_prob_is_the_density_of_the_cdf_and_adds_up_over_the_other_targets(estimator):
    blank = pd.DataFrame(np.nan, range(41), list(Y)).astype({"colour": object})
    found, grid = estimator.predict_distribution(ODD.iloc[[0] * 41]), np.linspace(40, 66, 41)
    density, below = np.exp(found.log_prob(blank.assign(mass=grid))), found.cdf({"mass": grid})["mass"]
    np.testing.assert_allclose(np.cumsum(density[1:] + density[:-1]) * 0.325, below[1:] - below.iloc[0], atol=0.02)
    masses, below = np.exp(found.log_prob(blank.assign(visits=range(41)))), found.cdf({"visits": range(41)})["visits"]
    np.testing.assert_allclose(np.cumsum(masses), below, atol=0.01)
    # With no blank, the encoders propose the draws.
    whole = blank.assign(mass=grid, length=0.2, visits=4, colour="green")
    rest = np.exp(found.log_prob(whole.assign(mass=np.nan))[0])
    assert np.trapezoid(np.exp(found.log_prob(whole)), grid) == pytest.approx(rest, rel=0.1)
    assert not found.log_prob(blank).any()


def test_a_row_has_the_same_answers_alone_and_at_any_place(estimator):
    x, y = pd.concat([ODD, X]), pd.concat([Y[:4], Y])
    given = y[["length"]].where(np.arange(len(y))[:, None] % 9 == 3)

    def answers(rows):
        found = estimator.predict_distribution(x.iloc[rows], given.iloc[rows])
        return np.c_[found.summary().select_dtypes("number"), found.std()[NUMBERS], found.log_prob(y.iloc[rows], 64)]

    together = answers(np.arange(len(x)))
    np.testing.assert_allclose(answers(np.arange(len(x))[::-1])[::-1], together, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(np.vstack([answers([i]) for i in range(5)]), together[:5], rtol=1e-5, atol=1e-5)


def test_compiling_changes_no_answer(estimator, monkeypatch):
    plain = estimator.quantiles(X, [0.1, 0.9])
    monkeypatch.setattr("bcde_tf.predictive.mixture.PASSES_WORTH_COMPILING", 0)
    np.testing.assert_allclose(estimator.quantiles(X, [0.1, 0.9]), plain, rtol=1e-5, atol=1e-5)


def test_draws_are_independent_between_rows(estimator):
    found = estimator.predict_distribution(X.iloc[[0] * 50])
    totals = found.sample(400, seed=0)[..., 1].astype(float).sum(1)
    assert totals.std() == pytest.approx(np.sqrt(50) * found.std()["length"].iloc[0], rel=0.12)


def test_shapes_and_frames(estimator, tmp_path):
    found = estimator.predict_distribution(X[:3])
    assert (found.quantile(0.5).shape, found.quantile([0.1, 0.9]).shape) == ((3, 4), (2, 3, 4))
    assert list(found.mean().index) == list(found.std().index) == list(found.cdf(0).index) == [200, 201, 202]
    assert list(found.summary([0.025]))[-5:] == ["visits", "visits_q02.5", "colour", "colour_probability", "unfamiliar"]
    assert (estimator.sample(X[:0], 3).shape, estimator.summary(X[:0]).shape) == ((3, 0, 4), (0, 12))
    assert [axes.get_xlabel() for axes in found.plot(1, tmp_path / "row.png").axes] == list(Y)
    assert np.asarray(Image.open(tmp_path / "row.png")).std() > 10
    with pytest.raises(ValueError, match="is 'mass' meant"):
        found.cdf({"mas": 1})


@pytest.mark.parametrize("change", [{"colour": "mauve"}, {"mass": -1.0}, {"visits": -1}])
def test_what_the_model_rules_out_is_very_unlikely(estimator, change):
    with pytest.warns(UserWarning, match="very unlikely"):
        scores = estimator.log_prob(X[:3], Y[:3].assign(**change))
    of_the_others = estimator.log_prob(X[:3], Y[:3].assign(**dict.fromkeys(change, np.nan)))

    if "mass" in change:
        # A density's score is in units of its deviation, which is taken after its link.
        np.testing.assert_allclose(scores, of_the_others - 20 - np.log(Y["mass"].std()), atol=1)
    else:
        np.testing.assert_allclose(scores, of_the_others - 20)
