import numpy as np
from helpers import ROOT, TINY

import bcde_tf
from reproduce.paper.cells import FIGURES, TABLES
from reproduce.reporting import figures
from reproduce.running.records import Run, Shelf
from reproduce.running.train import load_data

PUBLISHED = Shelf(ROOT / "results/fast")


def test_figure_4_draws_each_records_test_curve_against_steps():
    records = [PUBLISHED.replicates(cell)[0] for cell in FIGURES["figure4"]]
    for line, record in zip(figures.loss_curves(records).axes[0].lines, records, strict=True):
        training = record.settings["training"]
        assert list(line.get_ydata()) == [loss for _, loss in record.curves["test_1"]]
        assert line.get_xdata()[-1] == training["epochs"] * training["steps_per_epoch"]


def test_the_sweep_draws_validation_losses():
    records = PUBLISHED.replicates(TABLES["sweep"].cells["tie_0.01", "10000"])
    points = np.concatenate([line.get_xydata() for line in figures.sweep(PUBLISHED).axes[0].lines])
    assert np.isclose(points.astype(float), [0.01, np.mean([r.validation_loss for r in records])]).all(1).any()


def test_figure_5_has_a_point_for_each_two_in_the_colour_of_its_shift(tmp_path):
    data = load_data(Run(tmp_path, "smoke", FIGURES["figure5"][0], 0).settings, 0, None)
    model, twos = bcde_tf.BCDE.for_data(data, **TINY), np.flatnonzero(data.labels["test"][:200] == 2)
    (points,) = figures.latent_space({"model": model}, data).axes[0].collections
    np.testing.assert_array_equal(points.get_array(), data.shifts["test"][twos])
    np.testing.assert_allclose(points.get_offsets().var(0).sum(), model.encode(data.test[0][twos]).var(0).sum(), 1e-4)


def test_completions_show_the_original_and_the_models_draws():
    data = bcde_tf.load_task("mnist", task="q2", n_labeled=100)
    model = bcde_tf.GSNN.for_data(data, **TINY)
    original, drawn = (axes.images[0].get_array() for axes in bcde_tf.plot_completions(model, data, n_images=2).axes)
    np.testing.assert_array_equal(original[1:29, 15:29, 0].ravel(), data.test[1][0])
    np.testing.assert_array_equal(drawn[31:59, 45:59, 0].ravel(), model.sample(data.test[0][:2], 3, seed=0)[1, 1])
