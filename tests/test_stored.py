"""Files that earlier releases wrote. They are never made again: a new format version adds a file."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import make

import bcde_tf
from reproduce.records import Record

STORED = Path(__file__).parent / "stored"


def stored_run(directory, epochs):
    rows = np.arange(120.0).reshape(30, 4) % 7
    x, y = rows[:, :2].astype(np.uint8), 0.5 + rows[:, 2:]
    data = bcde_tf.SemiSupervisedData(x, y, x_unlabeled=x, y_unlabeled=y)
    options = {"hidden_size": 3, "y_decoder": bcde_tf.conv_decoder((2, 2, 1), [2])}
    return make("hybrid_factored", data, options, epochs=epochs, validate_every=1, directory=directory)


def test_model_version_1():
    model, expected = bcde_tf.load_model(STORED / "model-v1.keras"), np.load(STORED / "expected-v1.npz")
    np.testing.assert_allclose(model.reconstruct(expected["x"], expected["y"]), expected["reconstruction"], rtol=1e-4)


def test_checkpoint_version_1(tmp_path):
    shutil.copy(STORED / "checkpoint-v1.npz", tmp_path / "checkpoint.npz")
    history, expected = stored_run(tmp_path, epochs=3).fit(), np.load(STORED / "expected-v1.npz")
    assert history["loss"][:2] == list(expected["losses"][:2])
    assert history["loss"][2] == pytest.approx(expected["losses"][2], rel=1e-3)


def test_record_version_1():
    record = Record.read(STORED / "record-v1.json")
    assert (record.name, record.chosen_epoch) == ("mnist-q1-5000-cvae-seed0-4127b4d8", 1)
    assert record.curves["validation"][0] == [1, round(record.validation_loss, 3)]
