import dataclasses

import numpy as np
import pytest
from helpers import python
from scipy import special, stats

from reproduce.comparison import baselines, ebieot, page, scores, sets


@pytest.fixture
def folder(tmp_path):
    """Stand-ins, since the real sets come with the peers' environment."""
    generator, folder = np.random.RandomState(0), tmp_path / scores.DATA
    folder.mkdir()
    x = generator.randn(900, 3)
    rows = {"x": x, "y": x[:, :2] + 0.5 * generator.randn(900, 2)}
    for name in ("pendigits", "concrete", "rentals"):
        np.savez(folder / f"{name}.npz", **rows)
    np.savez(folder / "visits.npz", x=np.c_[x, np.arange(900) // 9], y=rows["y"], groups=np.arange(900) // 9)
    return folder


def test_no_row_has_two_uses(folder):
    data, test = sets.split(folder / "pendigits.npz", 300, 1)
    assert (len(data.x), len(data.validation[0])) == (240, 60)
    table, rows = sets.split_table(folder / "concrete.npz", 200, 1)
    uses = [data.x, data.validation[0], test[0], data.x_unlabeled], [data.y, test[1], data.y_unlabeled]
    for parts in (*uses, [table.x, table.x_unlabeled, rows[0]]):
        assert len(np.unique(np.vstack(parts), axis=0)) == sum(map(len, parts))
    table, (x, _) = sets.split_table(folder / "visits.npz", 200, 1)
    assert (len(set(table.groups)), np.isin(x[:, -1], table.groups).any()) == (30, False)


def test_the_crps_of_a_gaussian_is_its_closed_form():
    y = np.random.RandomState(0).randn(20_000, 1)
    assert sets.crps(stats.norm.ppf(sets.PERCENTILES)[:, None, None], y) == pytest.approx(1 / np.sqrt(np.pi), rel=0.02)


@pytest.mark.parametrize(("method", "gap"), [("ridge", 0.2), ("pls", 0.2), ("process", 0.2), ("forest", 0.7)])
def test_a_cheap_peer_is_near_the_best_possible_score(method, gap, folder):
    """The function is linear, which trees follow only in steps. Without x, the gap would be 1.24."""
    score = scores.measure(method, folder / "concrete.npz", 200, 0)
    assert score.crps == pytest.approx(0.5 / np.hypot(1, 0.5) / np.sqrt(np.pi), rel=gap)
    assert score.coverage == pytest.approx(0.9, abs=0.08)
    scored = [dataclasses.replace(score, method=name, crps=1 + i) for i, name in enumerate([*page.CHEAP, "estimator"])]
    assert "| not run | 4.00 (n=1) |" in page.ratios(scored, each_table=True)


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


def test_the_gradient_of_ebieot_is_that_of_its_density():
    generator = np.random.RandomState(0)
    model = ebieot.TiltedMixture(*(0.3 * generator.randn(*shape) for shape in [(4,), (4, 2), (4, 2), (3, 2), (2,)]))
    x, y = generator.randn(20, 3), generator.randn(20, 2)
    for name, part, gradient in zip(model._fields, model, model.gradient(x, y, x, y), strict=True):
        step = 1e-6 * generator.randn(*part.shape)
        up, down = (model._replace(**{name: part + side}).log_prob(x, y).mean() for side in (step, -step))
        assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4)
    grid = np.mgrid[-10:10:0.1, -10:10:0.1].reshape(2, -1).T
    assert np.exp(model.log_prob(x[:1], grid)).sum() * 0.1**2 == pytest.approx(1)


def test_ebieot_finds_a_tilted_mixture(monkeypatch):
    monkeypatch.setattr(ebieot, "COMPONENTS", [4])
    generator = np.random.RandomState(0)
    x = generator.randn(4000, 1)
    # Unit Gaussians at -3 and 3, tilted by x / 2.
    chance = special.expit(3 * x)
    y = np.where(generator.rand(4000, 1) < chance, 3, -3) + x / 2 + generator.randn(4000, 1)
    exact = np.log(chance * stats.norm.pdf(y, 3 + x / 2) + (1 - chance) * stats.norm.pdf(y, x / 2 - 3))
    y = np.c_[y, generator.randn(4000)]
    exact = exact[:, 0] + stats.norm.logpdf(y[:, 1])
    fitted = ebieot.ebieot(sets.Split(x[:1500], y[:1500], x[:0], y[:0], (x[1500:2000], y[1500:2000])), 0)
    assert fitted.log_prob(x[2000:], y[2000:]).mean() == pytest.approx(exact[2000:].mean(), abs=0.08)
    low, high = fitted.interval(x[2000:])
    assert ((low < y[2000:]) & (y[2000:] < high)).mean() == pytest.approx(0.9, abs=0.025)


def test_the_command_measures_what_is_missing_and_a_loss_is_shown_as_one(tmp_path, folder):
    command = ["-m", "reproduce.comparison", f"--runs={tmp_path}", "--method=ridge", "--set=pendigits", "--pairs=300"]
    assert python(*command, "--seed=0", check=True).stdout.count("test loss") == 1
    assert "1 fits to make" in python(*command, "--seed=0,1", check=True).stdout
    ridge = scores.read(tmp_path / scores.FILE)
    ours = [dataclasses.replace(s, method="estimator", test_loss=s.test_loss + 1 + 2 * s.seed) for s in ridge]
    assert page.losses(ridge + ours, 300).count("| -2.00 ± 1.00 (n=2) |") == 1
    assert (tmp_path / "compare.png").exists()
