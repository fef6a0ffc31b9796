"""Files that earlier releases wrote. They are never made again: a new format version adds a file."""

import io
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tf_keras
from helpers import make, skip_compilation
from stored_runs import RUNS, table, weighted

import bcde_tf
from reproduce.comparison import scores
from reproduce.paper.cells import CELLS
from reproduce.running.records import Record, Shelf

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


def test_a_record_of_a_recipe_that_changed_since_opens_and_is_counted_as_left_out(tmp_path):
    record = Record.read(STORED / "record-pretrained-v1.json")
    record.write(tmp_path / "fast")
    shelf, cell = Shelf(tmp_path / "fast"), CELLS[record.cell]
    assert (shelf.records, record.name) == ([record], "mnist-q1-5000-pretrained-seed0-53ca287a")
    assert (shelf.replicates(cell), shelf.outdated(cell)) == ([], 1)


def test_record_version_1():
    record = Record.read(STORED / "record-v1.json")
    assert (record.name, record.chosen_epoch) == ("mnist-q1-5000-cvae-seed0-4127b4d8", 1)
    assert record.curves["validation"][0] == [1, round(record.validation_loss, 3)]


@pytest.mark.parametrize("name", RUNS)
def test_a_released_model_scores_and_draws_alike(name):
    model, expected = bcde_tf.load_model(STORED / f"{name}-v1/model.keras"), np.load(STORED / f"{name}-v1/expected.npz")
    x, y = RUNS[name](None).data.validation
    np.testing.assert_allclose(model.log_prob(x, y), expected["log_prob"], rtol=1e-4)
    np.testing.assert_allclose(model.predict(x), expected["predict"], rtol=1e-4)
    np.testing.assert_allclose(model.sample(x, 2, seed=0), expected["sample"], rtol=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_starts_and_resumes_alike(name, tmp_path):
    shutil.copy(STORED / f"{name}-v1/checkpoint.npz", tmp_path)
    trainer, expected = RUNS[name](tmp_path), np.load(STORED / f"{name}-v1/expected.npz")
    start = np.concatenate([weight.ravel() for weight in trainer.model.get_weights()])
    np.testing.assert_allclose(start, expected["start"], atol=1e-6)
    begun = []
    history = trainer.fit([tf_keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: begun.append(epoch))])
    assert (begun[0], history.best_epoch) == (expected["epochs_done"], expected["best_epoch"])
    np.testing.assert_allclose(history["loss"], expected["losses"], rtol=1e-3)
    np.testing.assert_allclose(trainer.model.log_prob(*trainer.data.validation), expected["log_prob"], rtol=3e-3)


def test_model_joint_and_checkpoint_version_2(tmp_path):
    folder = STORED / "weighted-v2"
    shutil.copy(folder / "checkpoint.npz", tmp_path)
    trainer, expected = weighted(tmp_path), np.load(folder / "expected.npz")
    x, y = (pd.DataFrame(part, columns=list("abc"))[list("cab")] for part in trainer.data.validation)
    for name in ("model", "joint"):
        found = bcde_tf.load_model(folder / f"{name}.keras").log_prob(x, y, jit_compile=False)
        np.testing.assert_allclose(found, expected[name], rtol=1e-4)
    losses = trainer.fit()["loss"]
    assert losses[:2] == list(expected["losses"][:2])
    np.testing.assert_allclose(losses, expected["losses"], rtol=1e-3)


def test_estimator_version_2(monkeypatch):
    skip_compilation(monkeypatch)
    estimator, expected = (
        bcde_tf.load_model(STORED / "estimator-v2/model.keras"),
        np.load(STORED / "estimator-v2/expected.npz"),
    )
    np.testing.assert_allclose(estimator.log_prob(*table(), 40), expected["log_prob"], rtol=1e-4)
    assert estimator.report_["validation_loss"] == expected["validation_loss"]


def test_comparison_score_version_1():
    (score,) = scores.read(STORED / "compare-v1.jsonl")
    assert (score.key, score.test_loss) == (("ridge", "fsdd", 300, 0), pytest.approx(71.74, abs=0.01))


def weight_keys(path):
    keys = []
    with zipfile.ZipFile(path) as archive, h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as stored:
        stored.visititems(lambda key, item: keys.append(key) if isinstance(item, h5py.Dataset) else None)
    return keys


@pytest.mark.parametrize("path", sorted(STORED.rglob("*.keras")), ids=lambda path: str(path.relative_to(STORED)))
def test_weights_keep_their_keys(path, tmp_path):
    """A failure means that an attribute or class was renamed, or a property added: that needs a migration."""
    bcde_tf.load_model(path).save(tmp_path / "m.keras")
    assert weight_keys(tmp_path / "m.keras") == weight_keys(path)
