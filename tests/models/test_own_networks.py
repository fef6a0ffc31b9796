"""A user's network keeps what it came with."""

import json
import zipfile

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import QUICK, TINY, assert_same_weights, interrupt
from tf_keras import layers

import bcde_tf

GENERATOR = np.random.RandomState(0)
X = 50 + 9 * GENERATOR.randn(60, 3)
Y = np.sin(X[:, :2] / 9) + 0.1 * GENERATOR.randn(60, 2)
DATA = bcde_tf.SemiSupervisedData(X, Y, x_unlabeled=X)
BRIEFLY = QUICK | {"epochs": 2, "steps_per_epoch": 10, "learning_rate": 0.01}


def own_weights(model, shape):
    return [weight for weight in model.weights if weight.shape == shape]


def test_each_copy_starts_from_a_built_layer_and_an_unbuilt_one_from_the_seed():
    built = layers.Dense(7)
    built.build([None, 3])
    encoder = tf_keras.Sequential([built, layers.Dense(5)])
    loss = bcde_tf.HybridLoss(bcde_tf.BCDE.for_data(DATA, x_encoder=encoder, **TINY), DATA)
    first, second = (own_weights(loss.model, shape) + own_weights(loss.joint, shape) for shape in ((3, 7), (7, 5)))
    assert len({weight.ref() for weight in first} - {built.kernel.ref()}) == 4
    assert all((weight == built.kernel).numpy().all() for weight in first)
    assert len({weight.numpy().tobytes() for weight in second}) == 4
    anew = bcde_tf.BCDE.for_data(DATA, x_encoder=encoder, from_scratch=True, **TINY)
    assert not any((weight == built.kernel).numpy().any() for weight in own_weights(anew, (3, 7)))


def test_frozen_parts_stay_as_they_are_read_the_users_units_and_are_held_once(tmp_path):
    normalization = layers.Normalization()
    normalization.adapt(X)
    base = tf_keras.Sequential([layers.Input([3]), normalization, layers.Dense(7), layers.BatchNormalization()])
    base.trainable = False

    def trainer(directory=None):
        top = layers.Dense(5, kernel_initializer=tf_keras.initializers.GlorotUniform(0))
        model = bcde_tf.BCDE.for_data(DATA, x_encoder=tf_keras.Sequential([base, top]), **TINY)
        return bcde_tf.HybridTrainer(model, DATA, **BRIEFLY, frozen_norm_fraction=0, directory=directory)

    interrupt(trainer(tmp_path), 0)
    resumed, whole = trainer(tmp_path), trainer()
    resumed.fit(), whole.fit()
    assert_same_weights(resumed.model, whole.model)
    whole.model.save(tmp_path / "m.keras")
    loaded = bcde_tf.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded.encode(X), whole.model.encode(X))
    for models in ([whole.model, whole.joint], [loaded]):
        assert len({weight.ref() for model in models for weight in own_weights(model, (3, 7))}) == 1
        assert len({weight.ref() for model in models for weight in own_weights(model, (7, 5))}) == 2 * len(models)
        copy = models[0].x_to_z2.body.encoders[0].layers[0]
        np.testing.assert_allclose(copy(models[0].parts.x.observe(X).input), base(X), rtol=1e-5)


def test_a_run_resumes_when_keras_draws_a_functional_encoder_anew_but_not_with_other_frozen_weights(tmp_path, caplog):
    frozen = layers.Dense(4, trainable=False)

    def trainer():
        rows = layers.Input([3])
        encoder = tf_keras.Model(rows, layers.Dense(5)(frozen(rows)))
        model = bcde_tf.BCDE.for_data(DATA, x_encoder=encoder, **TINY)
        return bcde_tf.ConditionalTrainer(model, DATA, **BRIEFLY, directory=tmp_path)

    first, second = trainer(), trainer()
    first.fit(), second.fit()
    assert_same_weights(first.model, second.model)
    assert "began with other weights than these" in caplog.text
    frozen.kernel.assign(2 * frozen.kernel)
    with pytest.raises(ValueError, match="holds another run: it began with other weights"):
        trainer().fit()


def test_a_frozen_mobilenet_gives_its_own_features(tmp_path):
    base = tf_keras.applications.MobileNetV2((32, 32, 3), 0.35, include_top=False, weights=None, pooling="avg")
    base.set_weights(
        [weight + 0.1 * GENERATOR.rand(*weight.shape) * (weight.ndim == 1) for weight in base.get_weights()]
    )
    base.trainable = False
    images = GENERATOR.randint(0, 256, (20, 32, 32, 3), np.uint8)
    data = bcde_tf.SemiSupervisedData(images, Y[:20])
    encoder = tf_keras.Sequential([layers.Rescaling(1 / 127.5, -1), base])
    model = bcde_tf.BCDE.for_data(data, x_encoder=encoder, **TINY)
    bcde_tf.ConditionalTrainer(model, data, **QUICK, epochs=1, steps_per_epoch=2).fit()
    model.save(tmp_path / "m.keras")
    loaded = bcde_tf.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(loaded.x_to_z2.body(loaded.parts.x.observe(images).input), encoder(images), atol=1e-5)
    assert loaded.count_params() < 1.2 * base.count_params()


@tf_keras.saving.register_keras_serializable("tests")
class Penalised(layers.Layer):
    def call(self, rows):
        self.add_loss(3 + 0 * tf.reduce_mean(rows))
        return rows


def with_symbolic_loss():
    rows = layers.Input([3])
    model = tf_keras.Model(rows, 2 * rows)
    model.add_loss(3 + 0 * tf.reduce_mean(rows))
    return model


@pytest.mark.parametrize("body", [Penalised, with_symbolic_loss])
def test_what_a_layer_adds_counts_once_for_each_copy(body):
    loss = bcde_tf.HybridLoss(bcde_tf.BCDE.for_data(DATA, x_encoder=body(), factored=True, **TINY), DATA)
    for terms in (loss.terms, tf.function(loss.terms)):
        found = terms(X[:9], Y[:9], X[:9], seed=0)
        bounds = sum(weight * found[name] for name, weight in loss.objective.weights.items())
        assert float(found["loss"] - bounds - 0.01 * found["tie"]) == pytest.approx(
            2 * 3, abs=0.01 + 1e-6 * float(bounds)
        )


@pytest.mark.parametrize("trainer", [bcde_tf.ConditionalTrainer, bcde_tf.HybridTrainer])
def test_regularizers_and_constraints_take_effect(trainer):
    shrunk = layers.Dense(7, kernel_regularizer=tf_keras.regularizers.L2(1000.0))
    encoder = tf_keras.Sequential([shrunk, layers.Dense(5, kernel_constraint="non_neg")])
    model = bcde_tf.BCDE.for_data(DATA, x_encoder=encoder, **TINY)
    before = np.abs(own_weights(model, (3, 7))).mean()
    trainer(model, DATA, **BRIEFLY).fit()
    assert np.abs(own_weights(model, (3, 7))).mean() < before - 0.08
    assert np.min(own_weights(model, (7, 5))) >= 0


def test_attention_and_arithmetic_train_and_load_but_a_file_names_no_other_operation(tmp_path):
    rows = layers.Input((6, 4))
    mixed = rows + layers.MultiHeadAttention(2, 4)(rows, rows) / 2
    encoder = tf_keras.Model(rows, tf.concat([tf.reduce_mean(tf.nn.gelu(mixed), 1), -(mixed[:, 0, ::2] ** 2)], -1))
    data = bcde_tf.SemiSupervisedData(GENERATOR.randn(60, 6, 4), Y)
    model = bcde_tf.BCDE.for_data(data, x_encoder=encoder, **TINY)
    bcde_tf.HybridTrainer(model, data, **BRIEFLY).fit()
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(bcde_tf.load_model(tmp_path / "m.keras").encode(data.x), model.encode(data.x))

    with zipfile.ZipFile(tmp_path / "m.keras") as source, zipfile.ZipFile(tmp_path / "bad.keras", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(
                name, content.replace(b'"nn.gelu"', b'"io.read_file"') if name == "config.json" else content
            )
        assert "nn.gelu" in str(json.loads(source.read("config.json")))
    with pytest.raises(ValueError, match=r"uses the operation tf\.io\.read_file"):
        bcde_tf.load_model(tmp_path / "bad.keras")
