import dataclasses

import numpy as np
import pytest
from helpers import python
from scipy import stats

from reproduce.comparison import baselines, page, scores, sets


@pytest.mark.parametrize("name", ["fsdd", "landsat"])
def test_no_row_has_two_uses(name):
    data, test = sets.split(name, 300, 1)
    assert (len(data.x), len(data.validation[0])) == (240, 60)
    for parts in ([data.x, data.validation[0], test[0], data.x_unlabeled], [data.y, test[1], data.y_unlabeled]):
        assert len(np.unique(np.vstack(parts), axis=0)) == sum(map(len, parts))


@pytest.mark.parametrize(("method", "gap"), [(baselines.ridge, 0), (baselines.mixture, 6)])
def test_a_baseline_finds_the_density_and_the_intervals_of_its_own_family(method, gap):
    generator = np.random.RandomState(0)
    x, side = generator.randn(2600, 2) * 5, generator.choice([-gap, gap], (2600, 1))
    y = 100 + x @ [[1, 0], [0.5, 0.1]] + side + generator.randn(2600, 2)
    fitted = method(sets.Split(x[:400], y[:400], x[600:700], y[700:800], (x[400:600], y[400:600])), 0)
    exact = stats.norm.logpdf(y - 100 - x @ [[1, 0], [0.5, 0.1]] - side).sum(1) - np.log(2) * bool(gap)
    assert fitted.log_prob(x[800:], y[800:]).mean() == pytest.approx(exact[800:].mean(), abs=0.08)
    low, high = fitted.interval(x[800:])
    assert ((low < y[800:]) & (y[800:] < high)).mean() == pytest.approx(0.9, abs=0.025)


def test_the_command_measures_what_is_missing_and_a_loss_is_shown_as_one(tmp_path):
    command = ["-m", "reproduce.comparison", f"--runs={tmp_path}", "--method=ridge", "--set=pendigits", "--pairs=300"]
    assert python(*command, "--seed=0", check=True).stdout.count("test loss") == 1
    assert "1 fits to make" in python(*command, "--seed=0,1", check=True).stdout
    ridge = scores.read(tmp_path / scores.FILE)
    ours = [dataclasses.replace(s, method="estimator", test_loss=s.test_loss + 1 + 2 * s.seed) for s in ridge]
    assert page.losses(ridge + ours, 300).count("| -2.00 ± 1.00 (n=2) |") == 1
    assert (tmp_path / "compare.png").exists()
