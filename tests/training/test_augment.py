"""`augment=`."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same_weights, binary_data, interrupt, make

import bcde_tf


def flipping(chance):
    def flip(batch, seed):
        return {
            name: tf.where(tf.random.stateless_uniform(rows.shape, seed) < chance, 1 - rows, rows)
            for name, rows in batch.items()
        }

    return flip


@pytest.mark.parametrize(
    "options", [{"method": "pretrained", "pretrain_epochs": 1}, {"method": "gsnn", "jit_compile": True}]
)
def test_a_run_resumes_exactly_and_only_with_the_same_function(options, tmp_path):
    interrupt(make(**options, augment=flipping(0.2), epochs=3, directory=tmp_path), 1)
    for other in (None, flipping(0.4)):
        with pytest.raises(ValueError, match="its augment differs"):
            make(**options, augment=other, epochs=3, directory=tmp_path).fit()
    resumed, whole = (make(**options, augment=flipping(0.2), epochs=3, directory=place) for place in (tmp_path, None))
    assert resumed.fit()["loss"] == whole.fit()["loss"] != make(**options, epochs=3).fit()["loss"]
    assert_same_weights(resumed.model, whole.model)


def test_it_sees_only_training_rows_in_the_users_units_and_a_new_seed_each_step():
    rows, seen = 1000 + np.arange(60.0).reshape(30, 2, 1), []
    data = bcde_tf.SemiSupervisedData(
        rows[:10], -rows[:10], x_unlabeled=rows[10:20], validation=(rows[20:], -rows[20:])
    )

    def watch(batch, seed):
        tf.numpy_function(lambda *each: seen.append(each), [batch["x"], batch["y"], batch["x_unlabeled"], seed], [])
        return batch

    trainer = make("hybrid", data, augment=watch, epochs=2, steps_per_epoch=3)
    seen.clear()
    trainer.fit()
    x, y, x_unlabeled, seeds = map(np.array, zip(*seen, strict=True))
    assert (set(x.ravel()), set(x_unlabeled.ravel())) == (set(rows[:10].ravel()), set(rows[10:20].ravel()))
    assert (x == -y).all() and x.shape == (6, 10, 2, 1) and len(np.unique(seeds, axis=0)) == 6


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        ("flip", "must be a function"),
        (lambda batch, seed: batch["x"], "must return a mapping"),
        (lambda batch, seed: batch | {"x": batch["x"][:, :2]}, "changed the shape of x"),
        (lambda batch, seed: batch | {"y": 2 * batch["y"]}, "y, after augment, has 2"),
        (lambda batch, seed: batch | {"x": tf.random.shuffle(batch["x"])}, "randomness from its seed"),
    ],
)
def test_a_wrong_function_is_refused_before_training(augment, message):
    with pytest.raises(ValueError, match=message):
        make("conditional", binary_data(), augment=augment)
