"""What must not change a fit's answers, on random tables with mixed kinds of column."""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import fit

import bcde_tf

pytestmark = pytest.mark.parametrize("seed", [0, 1])
ROWS = 150


def table(seed, rows=ROWS, draw=0):
    """The seed decides the kind of the target and the slopes, and `draw` the rows."""
    generator = np.random.default_rng([seed, draw])
    x = pd.DataFrame({"real": generator.normal(size=rows), "skewed": generator.lognormal(size=rows)})
    x = x.assign(flag=generator.integers(2, size=rows), town=generator.choice(list("abc"), rows))
    causes = np.c_[x["real"], np.log(x["skewed"]), x["flag"], x["town"] == "a"]
    signal = causes @ np.random.default_rng(seed).uniform(1, 2, 4)
    y = signal / 2 + 0.5 * generator.normal(size=rows)
    x.loc[::25, "real"] = np.nan
    return x, pd.Series(np.exp(y / 2) if seed % 2 else y, name="target")


@functools.cache
def reference(seed):
    return fit(*table(seed))


def answers(estimator, x):
    return estimator.quantiles(x, [0.1, 0.5, 0.9])


def gap(found, seed):
    """From the reference's answers, as a share of their 80% interval."""
    expected = answers(reference(seed), table(seed, 60, 1)[0])
    return np.mean(abs(found - expected) / (expected[2] - expected[0]))


def test_the_order_of_rows_and_columns_changes_only_the_noise(seed):
    (x, y), (new, _) = table(seed), table(seed, 60, 1)
    order = np.random.default_rng(seed).permutation(ROWS)
    assert gap(answers(fit(x.iloc[order, ::-1], y.iloc[order]), new), seed) < 0.1
    assert gap(answers(fit(x, y.to_numpy()[order]), new), seed) > 0.2


def test_rows_are_matched_by_their_index(seed):
    (x, y), (new, truth) = table(seed), table(seed, 60, 1)
    labels = [f"row {i}" for i in range(ROWS)]
    assert gap(answers(fit(x.set_axis(labels), y.set_axis(labels).sort_values()), new), seed) == 0
    weights = pd.Series(np.arange(60.0))
    scores = [reference(seed).score(new, *given) for given in ((truth, weights), (truth.sort_values(), weights[::-1]))]
    assert scores[0] == scores[1]
    distribution = reference(seed).predict_distribution(new)
    np.testing.assert_array_equal(distribution.cdf({"target": truth[::-1]}), distribution.cdf(truth.to_numpy()))


def test_other_labels_go_by_position_and_repeated_ones_are_refused(seed):
    x, y = table(seed)
    assert reference(seed).score(x, y.set_axis(y.index + 1)) == reference(seed).score(x, y)
    with pytest.raises(ValueError, match="index of y"):
        fit(x.set_axis(x.index // 2), y.set_axis(y.index // 2)[::-1])
    pairs = bcde_tf.SemiSupervisedData(x[["skewed"]], x["skewed"].sort_values())
    np.testing.assert_array_equal(pairs.x.ravel(), pairs.y.ravel())


def test_units_change_only_the_units(seed):
    (x, y), (new, truth) = table(seed), table(seed, 60, 1)

    def converted(frame):
        return frame.assign(real=1e-6 * frame["real"], skewed=1e5 * frame["skewed"])

    estimator = fit(converted(x), 1e20 * y)
    assert gap(answers(estimator, converted(new)) / 1e20, seed) < 0.03
    # A positive target rules these out.
    with warnings.catch_warnings(action="ignore"):
        expected, found = reference(seed).score(new, -truth), estimator.score(converted(new), -1e20 * truth)
    assert found + np.log(1e20) == pytest.approx(expected, rel=0.05)


def test_rows_of_weight_0_change_nothing(seed):
    (x, y), (more, _), (new, _) = table(seed), table(seed, 40, 2), table(seed, 60, 1)
    x = pd.concat([more.assign(town="elsewhere"), x], ignore_index=True)
    estimator = fit(x, pd.Series(np.r_[np.zeros(40), y], name="target"), sample_weight=np.arange(len(x)) >= 40)
    assert gap(answers(estimator, new), seed) == 0
    assert estimator.report_["rows"]["of weight 0"] == 40


def test_weights_are_repeats_and_probabilities_add_up_to_1(seed):
    generator = np.random.default_rng(seed)
    towns, chances = generator.integers(6, size=900), generator.dirichlet(np.ones(3), 6)
    levels = (generator.random((900, 1)) > chances.cumsum(1)[towns]).sum(1)
    rows = pd.DataFrame({"town": np.array(list("abcdef"))[towns], "vote": np.array(list("xyz"))[levels]})
    counts, new = rows.value_counts().reset_index(), pd.DataFrame({"town": list("abcdef")})
    weighted = fit(counts[["town"]], counts["vote"], sample_weight=counts["count"])
    found = weighted.predict_proba(new)
    np.testing.assert_allclose(found, fit(rows[["town"]], rows["vote"]).predict_proba(new), atol=0.04)
    np.testing.assert_allclose(found, pd.crosstab(rows["town"], rows["vote"], normalize="index"), atol=0.07)
    np.testing.assert_allclose(sum(np.exp(weighted.log_prob(new, [level] * 6)) for level in "xyz"), 1, atol=1e-4)
