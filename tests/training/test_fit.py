import csv
import types

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import TINY, assert_same_weights, binary_data, make

import bcde_tf
from bcde_tf import progress


def scripted(trainer, losses):
    """Replace the validation losses, and return the list of weights at each validation."""
    seen = []

    def loss(pairs, samples):
        seen.append(trainer.model.get_weights())
        return losses[len(seen) - 1]

    trainer._loss = loss
    return seen


def test_the_best_weights_are_kept_and_patience_stops_the_run():
    trainer = make("gsnn", epochs=50, validate_every=2, patience=2)
    seen = scripted(trainer, [5, 6, 3, 4, 3.5])
    history = trainer.fit()
    assert (history.best_epoch, history.best_loss, len(history["loss"])) == (6, 3, 10)
    np.testing.assert_array_equal(history["val_loss"][:4], [np.nan, 5, np.nan, 6])
    np.testing.assert_equal(trainer.model.get_weights(), seen[2])


def test_a_last_epoch_off_the_schedule_can_be_the_best():
    trainer = make("gsnn", epochs=3, validate_every=2)
    seen = scripted(trainer, [5, 4])
    assert trainer.fit().best_epoch == 3
    np.testing.assert_equal(trainer.model.get_weights(), seen[1])


def test_a_non_finite_validation_loss_stops_the_run():
    trainer = make("gsnn", epochs=3, validate_every=1)
    scripted(trainer, [5, np.nan])
    with pytest.raises(FloatingPointError, match="validation loss is not finite after step 8"):
        trainer.fit()


def test_the_seed_decides_the_result_and_test_pairs_do_not():
    first, same, other = (
        make("cvae", epochs=2, **o) for o in ({"seed": 1}, {"seed": 1, "curve_every": 1}, {"seed": 2})
    )
    other.model.set_weights(first.model.get_weights())
    histories = [trainer.fit() for trainer in (first, same, other)]
    assert_same_weights(first.model, same.model)
    assert histories[0]["C"] == histories[1]["C"] != histories[2]["C"]
    assert len(histories[1]["test_loss_1"]) == 2


def test_keras_callbacks_and_the_plot(tmp_path, capsys):
    trainer = make("hybrid", binary_data(7, 30, 0), epochs=20, validate_every=2, verbose=True)
    scripted(trainer, [3, 2, 4, 5, 1])
    callbacks = tf_keras.callbacks
    history = trainer.fit(
        [
            callbacks.CSVLogger(tmp_path / "log.csv"),
            callbacks.TensorBoard(tmp_path),
            callbacks.EarlyStopping(patience=2),
        ]
    )
    assert set(history.history) == {"loss", "C", "Jxy", "Jx_labeled", "Jx_unlabeled", "tie", "val_loss"}
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert [float(row["tie"]) for row in rows] == history["tie"]
    assert [float(row["val_loss"]) for row in rows[1::2]] == [3, 2, 4, 5]
    events = tf.compat.v1.train.summary_iterator(str(next((tmp_path / "validation").iterdir())))
    assert [float(tf.make_ndarray(v.tensor)) for e in events for v in e.summary.value] == [3, 2, 4, 5]
    log = capsys.readouterr().err
    assert "training: step 24 of 60" in log
    assert "\r" not in log
    figure = bcde_tf.plot_history(history, tmp_path / "history.png")
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_xydata(), [[2, 3], [4, 2], [6, 4], [8, 5]])
    assert (tmp_path / "history.png").exists()


def test_frozen_batch_norm_stops_the_moving_statistics():
    trainer = make("gsnn", epochs=4, frozen_norm_fraction=0.5)
    layer, seen = trainer.model.x_to_z.body.hidden[0], []
    note = tf_keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: seen.append(layer.moving_mean.numpy()[0]))
    trainer.fit([note])
    assert seen[0] != seen[1] == seen[2] == seen[3]


def test_defaults_learn_a_density_with_two_modes():
    generator = np.random.RandomState(0)
    x = generator.uniform(-1, 1, 1500)
    y = x + np.where(generator.rand(1500) < 0.3, 2, -2) + 0.2 * generator.randn(1500)
    data = bcde_tf.SemiSupervisedData(x, y)
    model = bcde_tf.BCDE.for_data(data, hidden_size=32, latent_size=4)
    bcde_tf.ConditionalTrainer(model, data, verbose=False).fit()
    offsets = model.sample(x, 4, seed=0) - x
    assert (offsets > 0).mean() == pytest.approx(0.3, abs=0.08)
    # The best single Gaussian would put 40% of its draws this near a mode.
    near = (np.abs(np.abs(offsets) - 2) < 0.8).mean()
    assert near > 0.85
    # The truth scores -0.42, and that Gaussian -2.03.
    assert model.log_prob(x, y).mean() > -0.7


def test_two_targets_share_their_two_modes_although_their_mixtures_are_independent_given_z():
    generator = np.random.RandomState(0)
    x, side = generator.uniform(-1, 1, (1500, 1)), np.where(generator.rand(1500, 1) < 0.3, 2, -2)
    data = bcde_tf.SemiSupervisedData(x, x + side + 0.2 * generator.randn(1500, 2))
    model = bcde_tf.BCDE.for_data(data, y_likelihood=bcde_tf.GaussianMixture(2), hidden_size=32, latent_size=4)
    bcde_tf.ConditionalTrainer(model, data, verbose=False).fit()
    offsets = model.sample(x, 4, seed=0) - x
    assert (np.abs(offsets - 2) < 0.8).all(-1).mean() == pytest.approx(0.3, abs=0.08)
    assert (np.abs(offsets + 2) < 0.8).all(-1).mean() == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("hybrid", {"alpha": 1.5}, "alpha must be"),
        ("hybrid", {"tie_strength": -1}, "tie_strength must be"),
        ("hybrid", {"alpha": 1, "tie_strength": 0}, "nothing would train"),
        ("conditional", {"epochs": 0}, "epochs must be"),
        ("conditional", {"learning_rate": float("nan")}, "learning_rate must be"),
        ("conditional", {"batch_size": 10**9}, "batch_size must be"),
        ("cvae", {"pretrain_epochs": 1}, "needs a BCDE"),
        ("pretrained", {"pretrain_epochs": 1, "pretrain_learning_rate": 0}, "pretrain_learning_rate must be"),
        (
            "pretrained",
            {"pretrain_epochs": 1, "pretrain_learning_rate": 0.1, "optimizer": tf_keras.optimizers.SGD()},
            "pretrain_learning_rate has no effect",
        ),
    ],
)
def test_impossible_settings_are_refused(method, options, message):
    with pytest.raises(ValueError, match=message):
        make(method, **options)


def test_mismatched_arguments_are_refused():
    data = binary_data()
    model = bcde_tf.CVAE.for_data(data, **TINY)
    with pytest.raises(ValueError, match="needs a BCDE"):
        bcde_tf.HybridTrainer(model, data)
    with pytest.raises(ValueError, match=r"x has rows of shape \(4,\)"):
        bcde_tf.ConditionalTrainer(model, bcde_tf.SemiSupervisedData(data.y, data.x))
    with pytest.raises(TypeError, match="unknown setting 'epoch'"):
        bcde_tf.ConditionalTrainer(model, data, epoch=3)
    with pytest.raises(ValueError, match="Keras 3"):
        bcde_tf.ConditionalTrainer(model, data).fit([tf.keras.callbacks.EarlyStopping()])


def test_the_time_left_leaves_out_compilation(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    shown = progress.Progress("training", 0, 1000, verbose=True)
    for now[0], steps in ((100, 1), (101, 9), (200, 91)):
        shown.advance(steps)
    assert capsys.readouterr().err == "training: step 10 of 1,000\ntraining: step 101 of 1,000, 14:59 left\n"


def test_the_rate_of_pretraining_serves_that_phase_alone(tmp_path):
    def fit(**options):
        return make("pretrained", epochs=1, pretrain_epochs=1, **options).fit()

    high = fit(learning_rate=0.01, directory=tmp_path)
    both = fit(learning_rate=0.001, pretrain_learning_rate=0.01)
    assert both.pretraining == high.pretraining
    assert both["loss"] != high["loss"]
    with pytest.raises(ValueError, match=r"pretrain_learning_rate was None and is now 0\.1"):
        fit(learning_rate=0.01, pretrain_learning_rate=0.1, directory=tmp_path)
