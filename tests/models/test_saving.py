import base64
import contextlib
import copy
import json
import pickle
import zipfile

import numpy as np
import pytest
import tf_keras
from helpers import QUICK, TINY, assert_same_weights, binary_data

import bcde_tf


@tf_keras.saving.register_keras_serializable("tests")
class Gated(tf_keras.layers.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.value, self.gate = tf_keras.layers.Dense(5), tf_keras.layers.Dense(5, "sigmoid")

    def call(self, rows):
        return self.value(rows) * self.gate(rows)


def functional():
    rows = tf_keras.Input([4])
    return tf_keras.Model(
        rows,
        tf_keras.layers.Add()(
            [rows, tf_keras.layers.Dense(4, "relu", kernel_initializer=tf_keras.initializers.GlorotUniform(0))(rows)]
        ),
    )


def with_own_bodies(model_class=bcde_tf.BCDE):
    decoder = tf_keras.Sequential([tf_keras.layers.Dense(7), tf_keras.layers.BatchNormalization()])
    return model_class.for_data(binary_data(), x_encoder=Gated(), y_encoder=functional(), y_decoder=decoder, **TINY)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.keras"
    with_own_bodies().save(path)
    return path


def edited(saved, path, edit, **members):
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        contents = {name: source.read(name) for name in source.namelist()}
        config = json.loads(contents["config.json"])
        edit(config["config"])
        for name, content in (contents | {"config.json": json.dumps(config)} | members).items():
            target.writestr(name, content)
    return path


@pytest.mark.parametrize("model_class", [bcde_tf.BCDE, bcde_tf.CVAE])
def test_own_bodies_are_seeded_saved_and_loaded(model_class, tmp_path):
    model, x = with_own_bodies(model_class), binary_data().x
    assert_same_weights(model, with_own_bodies(model_class))
    model.set_weights([weight + 0.01 for weight in model.get_weights()])
    model.save(tmp_path / "m.keras")
    for loaded in (bcde_tf.load_model(tmp_path / "m.keras"), tf_keras.models.load_model(str(tmp_path / "m.keras"))):
        assert_same_weights(loaded, model)
        np.testing.assert_array_equal(loaded.encode(x), model.encode(x))


def test_own_bodies_are_tied_trained_and_resumed(tmp_path):
    first, second = (
        bcde_tf.HybridTrainer(with_own_bodies(), binary_data(), epochs=1, directory=tmp_path, **QUICK) for _ in range(2)
    )
    assert len(first.tie_map) == len(first.model.trainable_weights)
    before = {name: joint.numpy() for name, (_, joint) in first.tie_map.items()}
    first.fit()
    second.fit()
    assert_same_weights(first.model, second.model)
    assert all((first.tie_map[name][1] != before[name]).numpy().any() for name in before if name.endswith("kernel"))


def test_convolutional_bodies_keep_the_image_shape(tmp_path):
    images = np.random.RandomState(0).rand(10, 8, 4, 3)
    bodies = {"x_encoder": bcde_tf.conv_encoder([4, 4]), "y_decoder": bcde_tf.conv_decoder((8, 4, 3), [6, 5])}
    model = bcde_tf.BCDE.for_data(bcde_tf.SemiSupervisedData(images, images), **bodies, **TINY)
    trainer = bcde_tf.ConditionalTrainer(model, bcde_tf.SemiSupervisedData(images, images))
    assert trainer.settings.jit_compile == ("GPU" in model.weights[0].device)
    assert model.z1_to_y.head.outputs[0].kernel.shape == (5, 3)
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(bcde_tf.load_model(tmp_path / "m.keras").predict(images), model.predict(images))


def test_a_body_that_could_not_be_loaded_is_refused_at_once():
    class Unregistered(tf_keras.layers.Dense):
        pass

    for body in (Unregistered(3), tf_keras.Sequential([tf_keras.layers.Lambda(abs)])):
        with pytest.raises(ValueError, match="neither a stock tf_keras class nor registered"):
            bcde_tf.BCDE.for_data(binary_data(), x_encoder=body)


# A pickle that only calls os.getcwd.
PAYLOAD = {"make_distribution_fn": base64.b64encode(b"cos\ngetcwd\n(tR.").decode(), "function": None}
PAYLOAD |= {"function_type": "raw", "output_shape": None, "output_shape_type": "raw"}
LAMBDA = {"class_name": "DistributionLambda", "config": PAYLOAD}


def stack(layer):
    return {"module": "keras", "class_name": "Sequential", "config": {"name": "stack", "layers": [layer]}}


PICKLES = [
    LAMBDA | {"module": "keras.layers", "registered_name": "DistributionLambda"},
    LAMBDA | {"module": "keras.layers", "class_name": "Dense", "registered_name": "DistributionLambda"},
    LAMBDA | {"class_name": "__tuple__", "registered_name": "DistributionLambda"},
    stack(LAMBDA | {"registered_name": "tests>Gated"}),
    stack(LAMBDA | {"registered_name": "bcde_tf>Gaussian"}),
]


@pytest.mark.parametrize("body", PICKLES)
def test_a_pickle_that_keras_would_load_is_refused(saved, tmp_path, body, monkeypatch):
    loaded, loads = [], pickle.loads
    monkeypatch.setattr(pickle, "loads", lambda data: loaded.append(data) or loads(data))
    path = edited(saved, tmp_path / "m.keras", lambda config: config.update(x_encoder=body))
    with pytest.raises(ValueError, match=r"m\.keras uses \w+, which is neither"):
        bcde_tf.load_model(path)
    assert not loaded
    with contextlib.suppress(Exception):
        tf_keras.saving.deserialize_keras_object(copy.deepcopy(body), safe_mode=True)
    assert loaded, "the payload is not live, so the test shows nothing"


@pytest.mark.parametrize(
    "body",
    [
        {"module": "pathlib", "class_name": "Path", "config": {}},
        {"module": "builtins", "class_name": "function", "config": "print"},
        {"module": "keras.utils", "class_name": "get_file", "config": {}},
        {"module": "keras.layers", "class_name": "Lambda", "config": {}},
        {"module": "this", "class_name": "__tuple__", "config": {}},
        stack({"class_name": "Lambda", "registered_name": "tests>Gated", "config": {}}),
    ],
)
def test_a_file_cannot_name_other_code(saved, tmp_path, body):
    path = edited(saved, tmp_path / "m.keras", lambda config: config.update(x_encoder=body))
    with pytest.raises(ValueError, match=r"m\.keras uses \w+, which is neither a stock"):
        bcde_tf.load_model(path)


def test_bad_files_are_told_apart(saved, tmp_path):
    (tmp_path / "cut.keras").write_bytes(saved.read_bytes()[:5000])
    (tmp_path / "text.keras").write_text("a,b\n1,2\n")
    functional().save(str(tmp_path / "foreign.keras"))
    edited(saved, tmp_path / "newer.keras", lambda config: config.update(format_version=99))
    edited(saved, tmp_path / "wider.keras", lambda config: config.update(hidden_size=9))
    edited(saved, tmp_path / "pickled.keras", lambda config: None, **{"model.weights.npz": b""})
    causes = {
        "cut": "truncated",
        "text": "it is text",
        "foreign": "not written by bcde-tf",
        "newer": "format 99, newer",
        "wider": "not hold a whole model",
        "pickled": "not a bcde-tf model",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"{name}.keras.*{cause}"):
            bcde_tf.load_model(tmp_path / f"{name}.keras")
