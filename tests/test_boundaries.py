"""What each package of the library may know of the others, and of the libraries that it runs on."""

import ast
import collections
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

PACKAGES = ["data", "likelihoods", "predictive", "models", "training", "estimator", "cli"]
SOURCES = sorted(path for folder in ("bcde_tf", "reproduce") for path in (ROOT / folder).rglob("*.py"))
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in SOURCES}


def imports_of(source):
    """The modules of ours that some code imports, anywhere in it: by a statement, or by their name in a string."""
    tree, named = ast.parse(source), set()
    only_for_types = {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        for inner in ast.walk(node)
    }
    for node in set(ast.walk(tree)) - only_for_types:
        if isinstance(node, ast.Import):
            named |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            named |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            named |= {argument.value for argument in node.args if isinstance(argument, ast.Constant)}
    return named & MODULES.keys()


IMPORTS = {name: imports_of(path.read_text()) for name, path in MODULES.items()}


def test_imports_are_found_however_they_are_written():
    source = """
from bcde_tf.cli import inputs
def late():
    import reproduce.running.cost
    return importlib.import_module("bcde_tf.cli.tables")
"""
    assert imports_of(source) == {"bcde_tf.cli", "bcde_tf.cli.inputs", "reproduce.running.cost", "bcde_tf.cli.tables"}


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter(IMPORTS).prepare()


def package_of(module):
    return ".".join(module.split(".")[:2])


def test_imports_point_one_way():
    for module, imported in IMPORTS.items():
        if (name := package_of(module).removeprefix("bcde_tf.")) in PACKAGES:
            later = {f"bcde_tf.{each}" for each in PACKAGES[PACKAGES.index(name) + 1 :]}
            assert not set(map(package_of, imported)) & later, module


def test_the_packages_of_reproduce_have_no_cycle():
    packages = collections.defaultdict(set)
    for module, imported in IMPORTS.items():
        packages[package_of(module)] |= set(map(package_of, imported)) - {package_of(module)}
    graphlib.TopologicalSorter({name: own for name, own in packages.items() if name.startswith("reproduce.")}).prepare()


def test_private_names_stay_with_their_owners():
    reached = set()
    for path in SOURCES:
        assert "unittest" not in path.read_text(), path
        for node in ast.walk(ast.parse(path.read_text())):
            private = isinstance(node, ast.Attribute) and re.fullmatch(r"_[^_].*|__internal__", node.attr)
            if (
                private
                and node.attr not in ("_replace", "_asdict", "_fields", "_exit")
                and ast.unparse(node.value) not in ("self", "super()")
            ):
                reached.add((path.name, ast.unparse(node.value)))
    # A BJDE is made from the insides of its BCDE, and a few classes work on other instances of their own.
    # openpyxl has no public way to a streamed sheet's merged cells, and tf.data none to a pipeline's steps.
    assert reached == {
        ("randomness.py", "backend"),
        ("randomness.py", "layer"),
        ("bjde.py", "joint"),
        ("bjde.py", "model"),
        ("container.py", "other"),
        ("estimator.py", "cls(**fitted.params)"),
        ("datasets.py", "dataset"),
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
