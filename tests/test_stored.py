"""Files that earlier releases wrote. They are never made again: a new format version adds a file."""

import io
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tf_keras
from helpers import make
from stored_runs import PHOTO_FLAGS, RUNS, arrays, halves, labelled, own_network, survey, table, weighted, write_photos

import bcde_tf
from bcde_tf.cli.main import main
from bcde_tf.likelihoods.mixtures import GaussianMixture
from bcde_tf.likelihoods.whole_numbers import WholeNumbers
from bcde_tf.training.settings import Settings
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


def assert_answers_as_stored(name, x, y):
    model, expected = opened(name)
    np.testing.assert_allclose(model.log_prob(x, y), expected["log_prob"], rtol=1e-4)
    np.testing.assert_allclose(model.predict(x), expected["predict"], rtol=1e-4)
    np.testing.assert_allclose(model.sample(x, 2, seed=0), expected["sample"], rtol=1e-4)


@pytest.mark.parametrize(("name", "rows"), [("coarse-to-fine-v3", halves), ("frozen-v3", labelled)])
def test_model_version_3(name, rows):
    assert_answers_as_stored(name, *(part[:4] for part in rows()))


def test_estimator_and_its_directory_version_4(tmp_path):
    (estimator, expected), (x, y) = opened("arrays-v4"), arrays()
    y = y[:, 0, 0]
    np.testing.assert_allclose(estimator.quantiles(x[:8], [0.05, 0.5, 0.95]), expected["quantiles"], rtol=1e-4)
    np.testing.assert_allclose(estimator.log_prob(x[:8], y[:8]), expected["log_prob"], rtol=1e-4)
    shutil.copy(STORED / "arrays-v4/fit.json", tmp_path)
    with pytest.raises(ValueError, match="its seed differs"):
        bcde_tf.DensityEstimator(effort=0.1, seed=1, directory=tmp_path, verbose=False).fit(x, y)


def test_a_released_photo_model_answers_completes_and_resumes_alike(tmp_path):
    images, run = write_photos(tmp_path / "photos"), tmp_path / "run"
    assert_answers_as_stored("photos-v2", images[:4, :4], images[:4, 4:])
    shutil.copytree(STORED / "photos-v2", run)
    assert main(["predict", str(run / "model.keras"), str(tmp_path / "photos"), "--out", str(tmp_path / "done")]) == 0
    assert main(["train", str(tmp_path / "photos"), *PHOTO_FLAGS, "--epochs", "3", "--out", str(run)]) == 0
    history = json.loads(np.load(run / "checkpoint.npz")["state"].tobytes())["progress"]["history"]["history"]
    np.testing.assert_allclose(history["loss"], np.load(run / "expected.npz")["losses"], rtol=1e-4)


def test_a_released_model_with_networks_of_its_own_answers_and_resumes_alike(tmp_path):
    shutil.copy(STORED / "own-network-v2/checkpoint.npz", tmp_path)
    trainer = own_network(tmp_path)
    assert_answers_as_stored("own-network-v2", *trainer.data.validation)
    losses, released = trainer.fit()["loss"], opened("own-network-v2")[1]["losses"]
    assert losses[:2] == list(released[:2])
    # The release left out the encoders' L2 penalty.
    penalty = sum(float(sum(network.losses)) for model in (trainer.model, trainer.joint) for network in model.layers)
    assert losses[3] - released[3] == pytest.approx(penalty, rel=0.1)


def test_a_released_estimator_with_a_likelihood_of_its_own_answers_as_its_many_draws_did():
    (estimator, expected), (x, y) = opened("own-likelihood-v3"), (part[:8] for part in arrays())
    found = estimator.predict_distribution(x, n_samples=8000)
    np.testing.assert_allclose((found.mean() - expected["mean"]) / expected["std"], 0, atol=0.04)
    np.testing.assert_allclose(
        (found.quantile([0.05, 0.5, 0.95]) - expected["quantiles"]) / expected["std"], 0, atol=0.1
    )
    np.testing.assert_allclose(found.log_prob(y[:, 0], 8000), expected["log_prob"], atol=0.05)


def test_a_released_pickle_of_an_estimator_answers_alike():
    estimator = pickle.loads((STORED / "pickled-v3/estimator.pickle").read_bytes())
    expected = np.load(STORED / "pickled-v3/expected.npz")["quantiles"]
    np.testing.assert_allclose(estimator.quantiles(arrays()[0][:8], [0.05, 0.5, 0.95]), expected, rtol=1e-4)


def test_estimator_version_2():
    estimator, expected = opened("estimator-v2")
    # From the release, with two seeds. The model is hardly trained, so even that many draws leave noise.
    first, second = np.load(STORED / "estimator-v2/log_prob_of_20000_draws.npy")
    errors = abs(estimator.log_prob(*table(), 20_000) - first)
    assert (np.quantile(errors, [0.5, 0.9]) < 2 * np.quantile(abs(second - first), [0.5, 0.9])).all()
    assert estimator.report_["validation_loss"] == expected["validation_loss"]
    assert f"{expected['validation_loss']:.3f}" in str(estimator.report_)


def opened(name):
    return bcde_tf.load_model(STORED / name / "model.keras"), np.load(STORED / name / "expected.npz")


@pytest.mark.parametrize(("name", "rows"), [("survey-v2", survey), ("arrays-v2", arrays), ("survey-v3", survey)])
def test_a_released_estimator_answers_as_its_many_draws_did_and_saves_again(name, rows, tmp_path):
    (estimator, expected), (x, y) = opened(name), (part[:8] for part in rows())
    estimator.save(tmp_path / "m.keras")
    for each in (estimator, bcde_tf.load_model(tmp_path / "m.keras")):
        found, numbers = each.predict_distribution(x, n_samples=2000), np.s_[:, :3]
        mean, deviation = (np.asarray(part)[numbers].astype(float) for part in (found.mean(), found.std()))
        np.testing.assert_allclose((mean - expected["mean"]) / deviation, 0, atol=0.02)
        np.testing.assert_allclose(deviation, expected["std"], rtol=0.03)
        errors = abs(found.quantile([0.05, 0.5, 0.95])[:, *numbers] - expected["quantiles"][:, *numbers])
        # A whole number's quantile may be on the edge between two.
        assert (errors < 0.03 * deviation).mean() > 0.95
        np.testing.assert_allclose(found.log_prob(y, 4000), expected["log_prob"], atol=0.05)
        if "levels" in expected:
            np.testing.assert_allclose(found.probabilities()[expected["levels"]], expected["probabilities"], atol=0.01)


def test_the_checkpoint_of_a_released_estimators_member_resumes_alike(tmp_path):
    shutil.copy(STORED / "arrays-v2/member-0/checkpoint.npz", tmp_path)
    identity = json.loads(np.load(tmp_path / "checkpoint.npz")["state"].tobytes())["identity"]
    x, y = arrays()
    data = bcde_tf.SemiSupervisedData(x, y.reshape(-1, 4), keep_wild=True)
    config = {name.removeprefix("model."): value for name, value in identity.items() if name.startswith("model.")}
    for side in "xy":
        del config[f"{side}_shape"]
    targets = [GaussianMixture(2)] * 2 + [WholeNumbers()] * 2
    model = bcde_tf.BCDE.for_data(data, **config | {"x_likelihood": "gaussian", "y_likelihood": targets})
    settings = {name: value for name, value in identity.items() if name in Settings.__annotations__}
    options = {"tie_strength": np.inf, "shared_start": True, "directory": tmp_path, "verbose": False}
    losses = bcde_tf.HybridTrainer(model, data, **settings, **options).fit()["loss"]
    np.testing.assert_allclose(losses, np.load(STORED / "arrays-v2/expected.npz")["losses"], rtol=3e-3)


def test_a_fit_in_a_released_estimators_directory_loses_nothing_there(tmp_path):
    shutil.copytree(STORED / "arrays-v2", tmp_path, dirs_exist_ok=True)
    with pytest.warns(UserWarning, match="model-format-2.keras"):
        bcde_tf.DensityEstimator(effort=0.01, directory=tmp_path, verbose=False).fit(*arrays())
    for now, then in (("model-format-2.keras", "model.keras"), ("member-0/checkpoint.npz",) * 2):
        assert (tmp_path / now).read_bytes() == (STORED / "arrays-v2" / then).read_bytes()


def test_an_estimators_directory_version_1_is_known_and_loses_nothing(tmp_path):
    shutil.copy(STORED / "fit-v1.json", tmp_path / "fit.json")
    shutil.copy(STORED / "survey-v3/model.keras", tmp_path)
    with pytest.raises(ValueError, match="its seed differs"):
        bcde_tf.DensityEstimator(effort=0.01, seed=1, directory=tmp_path, verbose=False).fit(*arrays())
    with pytest.warns(UserWarning, match="model-format-3.keras"):
        assert bcde_tf.DensityEstimator(effort=0.01, directory=tmp_path, verbose=False).fit(*arrays()).report_
    assert (tmp_path / "model-format-3.keras").read_bytes() == (STORED / "survey-v3/model.keras").read_bytes()


def test_a_directory_is_refused_when_only_a_targets_bounds_moved(tmp_path):
    x, y = arrays()[0], np.arange(150) % 7 + 2
    estimator = bcde_tf.DensityEstimator(effort=0.01, kinds={"y": "0..10"}, directory=tmp_path, verbose=False).fit(x, y)
    with pytest.raises(ValueError, match="its data differs"):
        estimator.set_params(kinds={"y": "1..11"}).fit(x, y)


def test_comparison_score_version_2():
    (score,) = scores.read(STORED / "compare-v2.jsonl")
    assert (score.key, score.test_loss, 0 < score.crps < score.error) == (("ridge", "concrete", 200, 0), None, True)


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
    new, old = weight_keys(tmp_path / "m.keras"), weight_keys(path)
    if any(key.startswith("members/") for key in old):
        # An estimator is saved in today's format, whose notes say what the arrays beside its members are.
        new, old = ([key for key in keys if not key.startswith("vars/")] for keys in (new, old))
    assert new == old
