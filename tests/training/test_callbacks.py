"""Keras's callbacks across a resume."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import assert_same_weights, at_epoch, interrupt, make
from tf_keras import callbacks

import bcde_tf

LOSSES = [5, 2, 4, 3, 6, 7, 8, 9]


def trainer(directory, **options):
    """Its validation losses are `LOSSES`, by epoch."""
    made = make("gsnn", **{"epochs": 8, "validate_every": 1, "directory": directory} | options)
    made._loss = lambda *_: LOSSES[len(made._run.state.history.history.get("loss", []))]
    return made


def test_early_stopping_counts_on_and_leaves_the_weights_that_history_reports(tmp_path):
    def stopping():
        return [callbacks.EarlyStopping(patience=4, restore_best_weights=True)]

    interrupt(trainer(tmp_path), 2, stopping())
    resumed, short = trainer(tmp_path), trainer(None, epochs=2)
    history = resumed.fit(stopping())
    short.fit()
    assert (history.best_epoch, len(history["loss"])) == (2, 6)
    assert_same_weights(resumed.model, short.model)


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("killed", [False, True])
def test_a_csv_log_has_each_epoch_once_and_every_column(append, killed, tmp_path):
    options = {"validate_every": 2, "curve_every": 3, "directory": tmp_path}
    if killed:
        with pytest.raises(ZeroDivisionError):
            trainer(**options).fit(
                [callbacks.CSVLogger(tmp_path / "log.csv", append=append), at_epoch(4, lambda: 1 / 0)]
            )
    else:
        interrupt(trainer(**options), 2, [callbacks.CSVLogger(tmp_path / "log.csv", append=append)])
    history = trainer(**options).fit([callbacks.CSVLogger(tmp_path / "log.csv", append=append)])
    log = pd.read_csv(tmp_path / "log.csv", index_col="epoch")
    assert list(log.index) == list(range(8))
    np.testing.assert_allclose(log[list(history.history)].T, list(history.history.values()))


def test_model_checkpoints_keep_the_best_and_every_epoch_across_a_resume(tmp_path):
    def savers():
        return [
            callbacks.ModelCheckpoint(f"{tmp_path}/best.keras", save_best_only=True),
            callbacks.ModelCheckpoint(f"{tmp_path}/{{epoch}}.weights.h5", save_weights_only=True),
            callbacks.TensorBoard(tmp_path, histogram_freq=4, write_images=True),
        ]

    interrupt(trainer(tmp_path, validate_every=2), 2, savers())
    resumed, other = trainer(tmp_path, validate_every=2), trainer(None).model
    resumed.fit(savers())
    assert_same_weights(bcde_tf.load_model(tmp_path / "best.keras"), resumed.model)
    assert len(list(tmp_path.glob("*.weights.h5"))) == 8
    other.load_weights(f"{tmp_path}/2.weights.h5")
    assert_same_weights(other, resumed.model)
    events = (e for path in (tmp_path / "train").iterdir() for e in tf.compat.v1.train.summary_iterator(str(path)))
    assert sorted(e.step for e in events for v in e.summary.value if v.tag == "epoch_loss") == list(range(8))


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (lambda: callbacks.ModelCheckpoint("m.h5"), "ends in .keras"),
        (lambda: callbacks.ModelCheckpoint("m.keras", save_best_only=True, save_freq=5), "within an epoch"),
        (lambda: callbacks.TensorBoard(write_steps_per_second=True), "step counter"),
        (lambda: callbacks.TensorBoard(update_freq="batch"), "step counter"),
        (lambda: callbacks.BackupAndRestore("backup"), "give the trainer a directory"),
    ],
)
def test_what_cannot_work_is_refused_before_training(callback, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        trainer(tmp_path / "run").fit([callback()])
    assert not (tmp_path / "run").exists()
