"""Links and mixtures on the real line, against SciPy."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bcde_tf.data.supports import Support
from bcde_tf.predictive import moments, noise
from bcde_tf.predictive.components import Components, Family
from bcde_tf.predictive.links import Links


def link(support, softness=1.0):
    return dataclasses.replace(
        Links.of([support]), softness=np.array([softness]), centre=np.ones(1), spread=np.full(1, 2.0)
    )


@pytest.mark.parametrize("softness", [0.1, 3, 400])
@pytest.mark.parametrize("ends", [(0, np.inf), (-2, 9), (-np.inf, 9), (-np.inf, np.inf)])
def test_a_link_is_inverted_stays_inside_and_has_its_slope(ends, softness):
    links, values = link(Support("real", *ends), softness), np.array([[0.01], [1.0], [8.9]])
    np.testing.assert_allclose(links.value(links.transform(values)), values, rtol=1e-7)
    slopes = (links.transform(values + 1e-6) - links.transform(values - 1e-6))[:, 0] / 2e-6
    np.testing.assert_allclose(links.log_jacobian(values), np.log(slopes), atol=1e-5)
    low, high = links.value(np.array([[-1e6], [1e6]]))[:, 0]
    assert max(ends[0], -3e6) < low < high < min(ends[1], 3e6)


@pytest.mark.parametrize(
    "support", [Support("count", 0), Support("count", 0, 5), Support("fine", 0, 5), Support("whole")]
)
def test_the_cells_of_whole_numbers_are_where_transformed_round_to_them(support):
    links, transformed = link(support), np.linspace(-9, 9, 999)[:, None] + 1e-4
    low, high = links.cells(links.value(transformed))
    assert ((low < transformed) & (transformed <= high)).all()


@given(st.integers(0, 1000), st.booleans(), st.sampled_from([0.01, 1, 30]))
def test_quantiles_invert_the_cdf_however_far_apart_the_modes_are(seed, logistic, apart):
    generator, family = np.random.default_rng(seed), stats.logistic if logistic else stats.norm
    loc, scale = apart * generator.normal(size=(20, 4)), np.exp(generator.normal(size=(20, 4)))
    weight, levels = generator.dirichlet(np.ones(4), 20), np.tile([[1e-4], [0.05], [0.5], [0.999]], 20)
    components = Components(*(part.astype(np.float32) for part in (loc, scale, weight)), Family(logistic))
    found = components.quantile(levels)
    np.testing.assert_allclose((weight * family.cdf(found[..., None], loc, scale)).sum(-1), levels, rtol=2e-3)
    np.testing.assert_allclose(components.cdf(found[1]), 0.05, rtol=2e-3)


def test_shared_noise_has_exact_first_moments():
    draws = noise.normals(32, 40, 0)
    np.testing.assert_allclose([draws.mean(0), draws.var(0) - 1], 0, atol=1e-12)
    np.testing.assert_allclose(draws[:, :15].T @ draws[:, :15] / 32, np.eye(15), atol=1e-12)


def test_the_mean_of_bytes_is_the_sum_over_all_their_values():
    loc, scale = (
        each.reshape(-1, 1) for each in np.meshgrid([-40, 0.3, 3.4, 99.5, 254.8, 400], np.geomspace(1e-3, 1e9, 25))
    )
    exact = stats.logistic.sf(np.arange(0.5, 255), loc, scale).sum(1)
    mixtures = Components(np.float32(loc), np.float32(scale), np.ones_like(loc, np.float32), Family.LOGISTIC)
    np.testing.assert_allclose(moments.mean_of_bytes(mixtures, Links.of([Support.of("byte")])), exact, atol=0.03)
