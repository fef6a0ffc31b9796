"""What a model file gives away of the rows that it was fitted to."""

import dataclasses
import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import fit, houses
from scipy.spatial import distance

from bcde_tf.estimator.baseline import learners


def saved(estimator, folder):
    """The file's members by name, and every array in it."""
    estimator.save(folder / "m.keras")
    with zipfile.ZipFile(folder / "m.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    arrays = []
    with h5py.File(io.BytesIO(members["model.weights.h5"])) as stored:
        stored.visititems(lambda _, item: arrays.append(item[()]) if isinstance(item, h5py.Dataset) else None)
    return members, arrays


def standardised(table):
    return (table - table.mean(0)) / (table.std(0) + 1e-12)


@pytest.mark.parametrize("kind", ["bits", "reals"])
def test_no_stored_row_is_nearer_to_a_training_row_than_to_a_strangers(kind, tmp_path):
    generator = np.random.RandomState(0)
    own, strangers = generator.randn(2, 200, 40) if kind == "reals" else generator.randint(2, size=(2, 200, 40))
    y = own[:, :20].sum(1) + 4 * abs(own[:, 0] - own[:, 1]) + 0.5 * generator.randn(200)
    _, arrays = saved(fit(pd.DataFrame(own), y), tmp_path)
    tables = [array for array in arrays if array.ndim == 2 and array.shape[1] == 40 and len(array) > 40]
    assert tables
    for table in map(standardised, tables):
        nearest = [np.median(distance.cdist(standardised(rows), table).min(1)) for rows in (own, strangers)]
        assert nearest[0] > 0.9 * nearest[1]


def test_with_more_columns_than_rows_a_training_row_is_no_nearer_to_the_centres_span():
    own, strangers = np.random.RandomState(0).randint(2, size=(2, 60, 200)).astype(float)
    process = learners.process(learners.Rows(own, own[:, :5].sum(1, keepdims=True), np.ones(60)), 3, 300, 0)
    centres = process.centres / process.projection
    axes = np.linalg.svd(centres - centres.mean(0)).Vh[60:]
    off_the_span = [np.linalg.norm((rows - centres.mean(0)) @ axes.T, axis=1).mean() for rows in (own, strangers)]
    assert off_the_span[0] > 0.6 * off_the_span[1]


def test_every_leaf_of_a_forest_is_a_mean_of_five_rows_or_more():
    x, y = np.random.RandomState(0).randn(2, 100, 3)
    forest = learners.forest(learners.Rows(x, y, np.ones(100)), 10, 0)
    leaves = dataclasses.replace(forest, stages=1).predict_each_tree(x)[..., 0]
    assert min(np.unique(tree, return_counts=True)[1].min() for tree in leaves.T) == 5


def test_a_far_value_of_one_row_is_not_stored_but_a_code_is(tmp_path):
    x, y = houses(200, 0)
    x.loc[3, "size"], x.loc[9, "age"] = 7654321.5, -9999
    with pytest.warns(UserWarning, match="far from all others"):
        estimator = fit(x, y)
    members, _ = saved(estimator, tmp_path)
    assert b"7654321" not in members["config.json"]
    np.testing.assert_allclose(estimator.predict(x[9:10]), estimator.predict(x[9:10].assign(age=np.nan)))


def test_a_model_file_shows_no_private_value(tmp_path):
    x, y = houses(200, 0)
    who = np.arange(200) % 20
    x = x.assign(owner=[f"Jane Doe{i} <jane{i}@example.org>" for i in who], id=123_450_011 + 977 * who)
    estimator = fit(x, y + who % 2)
    content = b"".join(saved(estimator, tmp_path)[0].values()).lower()
    numbers = [value for column in (x["id"], x["size"], y + who % 2) for value in column.to_numpy(float)]
    secrets = [b"jane", *(str(value).encode() for value in x["id"]), *(value.tobytes().lower() for value in numbers)]
    assert not [secret for secret in secrets if secret in content]
    assert np.ptp(estimator.predict(x[:2].assign(size=0, age=0))) > 0.5
