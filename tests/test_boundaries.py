"""What each room of the library may know of the others, and of the libraries that it runs on."""

import ast
import dataclasses
import graphlib
import inspect
import random
import re

import numpy as np
import pytest
import tensorflow_datasets as tfds
import tf_keras
from helpers import ROOT, TINY, assert_same_weights

import bcde_tf
from bcde_tf.compatibility import ADDED
from bcde_tf.training.checkpoints import NOT_COMPARED
from bcde_tf.training.settings import Settings

ROOMS = ["data", "models", "training", "predictive", "estimator", "cli"]
SOURCES = sorted(path for folder in ("bcde_tf", "reproduce") for path in (ROOT / folder).rglob("*.py"))


def test_imports_point_one_way():
    for level, room in enumerate(ROOMS):
        for path in (ROOT / "bcde_tf" / room).rglob("*.py"):
            assert not set(re.findall(r"from bcde_tf\.(\w+)", path.read_text())) & set(ROOMS[level + 1 :]), path


def test_the_rooms_of_reproduce_have_no_cycle():
    rooms = {path.parent.name: set() for path in SOURCES if path.parent.parent.name == "reproduce"}
    for path in (path for path in SOURCES if path.parent.parent.name == "reproduce"):
        rooms[path.parent.name] |= set(re.findall(r"from reproduce\.(\w+)", path.read_text())) - {path.parent.name}
    assert set(graphlib.TopologicalSorter(rooms).static_order()) >= rooms.keys() > {"running", "measuring"}


def test_private_names_stay_with_their_owners():
    reached = set()
    for path in SOURCES:
        assert "unittest" not in path.read_text(), path
        for node in ast.walk(ast.parse(path.read_text())):
            private = isinstance(node, ast.Attribute) and re.fullmatch(r"_[^_].*|__internal__", node.attr)
            if (
                private
                and node.attr not in ("_replace", "_asdict", "_exit")
                and ast.unparse(node.value) not in ("self", "super()")
            ):
                reached.add((path.name, ast.unparse(node.value)))
    # A BJDE is made from the insides of its BCDE, and a few classes work on other instances of their own.
    # openpyxl has no public way to a streamed sheet's merged cells.
    assert reached == {
        ("randomness.py", "backend"),
        ("randomness.py", "layer"),
        ("bjde.py", "joint"),
        ("bjde.py", "model"),
        ("components.py", "part"),
        ("container.py", "other"),
        ("emission.py", "pairs"),
        ("emission.py", "result"),
        ("inputs.py", "model"),
        ("inputs.py", "half"),
        ("estimator.py", "estimator"),
        ("workbooks.py", "sheet"),
    }


def test_keras_private_seed_generator_decides_weights_and_leaves_the_users_generators():
    def model(seed=0):
        return bcde_tf.GSNN((3,), (2,), x_encoder=tf_keras.layers.Dense(4), seed=seed, **TINY)

    first, layers = model(), []
    for make_between in (lambda: None, model):
        tf_keras.utils.set_random_seed(5)
        make_between()
        layers.append((tf_keras.initializers.GlorotUniform()([3]), random.random(), np.random.rand()))
    np.testing.assert_equal(*([np.asarray(value) for value in drawn] for drawn in layers))
    assert_same_weights(first, model())
    assert (first.get_weights()[4] != model(1).get_weights()[4]).all()


def test_tensorflow_datasets_asks_no_bucket_for_metadata():
    """It would wait minutes when offline. There is no public switch, so this relies on its default."""
    assert tfds.core.utils.gcs_utils._is_gcs_disabled


@pytest.mark.parametrize("name", ["factored", "cvae"])
def test_every_setting_that_a_released_checkpoint_lacks_has_a_released_value(name):
    with np.load(ROOT / f"tests/stored/{name}-v1/checkpoint.npz") as stored:
        released = stored["state"].tobytes().decode()
    defaults = {field.name: field.default for field in dataclasses.fields(Settings)}
    defaults |= {k: v for k, v in bcde_tf.BCDE((1,), (1,), **TINY).get_config().items() if k not in NOT_COMPARED}
    if name == "cvae":
        del defaults["factored"]
    else:
        options = inspect.signature(bcde_tf.HybridLoss).parameters.values()
        defaults |= {option.name: option.default for option in options if option.kind == option.KEYWORD_ONLY}
    for setting, default in defaults.items():
        assert re.search(rf'"(model\.)?{setting}":', released) or ADDED[setting] == default
