"""`tf.data` pipelines, and things that are not arrays."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy import sparse

import bcde_tf
from bcde_tf import SemiSupervisedData

Dataset = tf.data.Dataset
X, Y = np.random.RandomState(0).randn(2, 40, 8, 3).astype(np.float32)
PAIRS = Dataset.from_tensor_slices((X, Y))


@pytest.mark.parametrize(
    "pipeline",
    [
        PAIRS,
        PAIRS.batch(7).prefetch(1),
        PAIRS.batch(8, drop_remainder=True).map(lambda x, y: (x, y)),
        PAIRS.padded_batch(8),
        PAIRS.batch(8).unbatch(),
        PAIRS.repeat().take(40).filter(lambda x, y: True),
        Dataset.from_tensor_slices(np.concatenate([X, Y], 1).reshape(-1, 3))
        .batch(16, True)
        .map(lambda w: (w[:8], w[8:])),
    ],
)
def test_a_pipeline_gives_what_its_arrays_do(pipeline):
    unpaired = {
        "x_unlabeled": Dataset.from_tensor_slices(X).batch(8, True),
        "y_unlabeled": Dataset.from_tensor_slices(Y),
    }
    found = SemiSupervisedData.from_datasets(pipeline, **unpaired, test=PAIRS.batch(3))
    assert found.fingerprint() == SemiSupervisedData(X, Y, x_unlabeled=X, y_unlabeled=Y).fingerprint()
    np.testing.assert_array_equal(found.test, [X, Y])


def test_a_shuffled_pipeline_gives_the_same_data_each_time():
    first, second = (SemiSupervisedData.from_datasets(PAIRS.shuffle(40).batch(6)) for _ in range(2))
    assert first.fingerprint() == second.fingerprint()
    assert {(x.sum(), y.sum()) for x, y in zip(first.x, first.y, strict=True)} < set(
        zip(map(np.sum, X), map(np.sum, Y), strict=True)
    )


def test_a_large_set_is_read_once_into_a_memory_map(monkeypatch):
    monkeypatch.setattr("bcde_tf.data.arrays.datasets.MAX_BYTES_IN_MEMORY", 1000)
    once = zip(X, Y, strict=True)
    found = SemiSupervisedData.from_datasets(Dataset.from_generator(lambda: once, output_signature=PAIRS.element_spec))
    assert isinstance(found.x.base, np.memmap) and not found.x.flags.owndata
    assert found.fingerprint() == SemiSupervisedData(X, Y).fingerprint()


UNKNOWN = (tf.TensorSpec([None, 3]),) * 2


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (PAIRS.repeat(), "never ends"),
        (PAIRS.repeat().filter(lambda x, y: True).batch(2), "never ends"),
        (
            Dataset.from_generator(
                lambda: itertools.repeat((X[0], Y[0])), output_signature=PAIRS.element_spec
            ).repeat(),
            "never",
        ),
        (PAIRS.map(lambda x, y: {"image": x, "label": y}), "as_supervised=True"),
        (PAIRS.map(lambda x, y: (x, "text")), "must hold numbers"),
        (PAIRS.take(0), "holds no examples"),
        (Dataset.from_generator(lambda: zip(X, Y, strict=True), output_signature=UNKNOWN), "give batched="),
        (PAIRS.batch(8).map(lambda *parts: tuple(tf.reshape(part, [8, 8, 3]) for part in parts)), "give batched="),
        (Dataset.range(1, 9).map(lambda n: (tf.zeros([n]), n)), "cannot be read"),
        ((X, Y), "must be a tf.data.Dataset"),
    ],
)
def test_what_cannot_be_read_is_refused(pipeline, message):
    with pytest.raises(ValueError, match=message):
        SemiSupervisedData.from_datasets(pipeline)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (sparse.csr_matrix(X[:, 0]), "sparse matrix.*toarray"),
        (tf.sparse.from_dense(X), "sparse tensor.*to_dense"),
        ({"a": X}, "mapping with the keys"),
        (PAIRS, "Dataset.*from_datasets"),
    ],
)
def test_what_is_no_array_is_named(x, message):
    model = bcde_tf.GSNN((8, 3), (1,), hidden_size=2)
    for call in (SemiSupervisedData, model.predict, model, lambda x: bcde_tf.DensityEstimator().fit(x, Y)):
        with pytest.raises(ValueError, match=message):
            call(x)
