"""The shares, the calibration and the search, each by itself and on made-up scores."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from bcde_tf.data.arrays import folds
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator import calibration, shares
from bcde_tf.estimator.baseline.residuals import ResidualMixture
from bcde_tf.estimator.plan import Candidate, Plan
from bcde_tf.estimator.search import Search
from bcde_tf.estimator.validation import Blend, CrossValidation, Trial
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Context, LocationScale, Preprocessor
from bcde_tf.predictive.mixture import Mixture

ROWS = 2000
GENERATOR = np.random.RandomState(0)
NOISE = GENERATOR.randn(ROWS)
TWO_MODES = np.where(np.arange(ROWS) % 10 < 3, -3, 3) + NOISE
PREDICTORS = [stats.norm(-3), stats.norm(3), stats.norm(30)]


def test_the_likelihood_and_the_crps_each_find_the_true_shares():
    scores = np.array([each.logpdf(TWO_MODES) for each in PREDICTORS])
    np.testing.assert_allclose(shares.by_likelihood(scores, np.ones(ROWS)), [0.3, 0.7, 0], atol=0.01)
    levels = np.arange(1, 32, 2) / 32
    quantiles = np.array([np.tile(each.ppf(levels)[:, None, None], (1, ROWS, 1)) for each in PREDICTORS])
    products = shares.crps_products(quantiles, TWO_MODES[:, None], np.ones(ROWS))
    np.testing.assert_allclose(shares.by_least_squares(products), [0.3, 0.7, 0], atol=0.02)
    weighted = shares.by_likelihood(scores, np.where(TWO_MODES < 0, 7, 3) / 4.2)
    np.testing.assert_allclose(weighted, [0.5, 0.5, 0], atol=0.01)


def test_least_squares_weighs_independent_errors_by_their_precision():
    errors = GENERATOR.randn(ROWS, 2, 1) * [[1], [2]]
    np.testing.assert_allclose(shares.by_least_squares(errors @ errors.swapaxes(1, 2)), [0.8, 0.2], atol=0.03)


@pytest.mark.parametrize("kind", ["real", "whole"])
@pytest.mark.parametrize(("truth", "rows", "expected"), [(2.0, ROWS, 2.0), (0.7, ROWS, 0.71), (0.7, 25, 0.93)])
def test_calibration_finds_the_true_spread_as_far_as_the_rows_show_it(kind, truth, rows, expected):
    family = stats.norm if kind == "real" else stats.logistic
    y = 5 * truth * family.ppf(GENERATOR.permutation(rows) / rows + 0.5 / rows)[:, None]
    y = y if kind == "real" else np.round(y)
    schema = Schema((), ("y",), True, (1,), block=(kind,))
    links = Links.of(schema.supports)
    template = Mixture(schema, schema, links, Preprocessor(), (), np.empty(0), np.ones(1))
    context = Context(y, LocationScale.standard(rows, 1), links)
    validation = CrossValidation(template, context, y, y, np.ones(rows), folds.shuffled(rows, 0), lambda: None)
    member = ResidualMixture(np.zeros((1, 1)), np.full((1, 1), 5.0), np.zeros(1), np.empty(0, int), np.eye(0))
    (stretch,) = calibration.choose_stretch(validation, Blend([Trial((member,) * 5)]))
    assert stretch == pytest.approx(expected, rel=0.04)


def searched(loss, rounds, several_folds, baseline_loss=9.0):
    """What a search tries, if each candidate has that loss."""
    plan = Plan({}, {"steps_per_epoch": 8}, rounds, 9.0, 1.0, whitens=True, hints=0)
    splits = folds.make_folds(None, 100, 0 if several_folds else 20, None, 0)

    def extended(trial, candidate):
        return Trial((*trial.members, candidate), np.r_[trial.scores, 0.01 * NOISE[:20] - loss(candidate)])

    pool = SimpleNamespace(
        plan=plan,
        rows=SimpleNamespace(has_unpaired=True),
        progress=SimpleNamespace(show=lambda _: None),
        train=lambda jobs: [(job.candidate, 10) for job in jobs],
    )
    validation = SimpleNamespace(extended=extended, may_add_to=lambda *_: True, template=SimpleNamespace(links=[0]))
    return Search(pool, validation, splits, Trial((), np.full(100, -baseline_loss))).run()


def test_the_search_walks_to_the_best_candidate_and_ends_without_the_unpaired_rows():
    tried = searched(lambda each: abs(each.whitening - 3) + abs(each.weight - 1), rounds=4, several_folds=False)
    assert min(tried, key=lambda each: each.trial.loss).candidate == Candidate(weight=1, whitening=3)
    assert (len(tried), tried[-1].candidate) == (8, Candidate(weight=1, whitening=3, unpaired=False))


@pytest.mark.parametrize(("residual_loss", "its_folds"), [(1.0, 5), (2.0, 1)])
def test_only_sorts_that_are_not_clearly_behind_get_the_other_folds(residual_loss, its_folds):
    tried = searched(lambda each: residual_loss if each.residual else 1.0, rounds=1, several_folds=True)
    found = {(each.candidate.residual, each.candidate.unpaired): len(each.trial.members) for each in tried}
    assert found == {(False, True): 5, (True, True): its_folds, (False, False): 2}
