import io
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import tensorflow as tf
import tf_keras
from PIL import Image

import bcde_tf
from bcde_tf.data import problem
from bcde_tf.data.tables import kinds as table_kinds
from bcde_tf.methods import make_trainer
from bcde_tf.models.layers import EPSILON
from bcde_tf.models.networks import Network

ROOT = Path(__file__).parents[1]
PENGUINS = ROOT / "docs/examples/penguins.csv"
TINY = {"hidden_size": 8, "latent_size": 2}
QUICK = {"jit_compile": False, "verbose": False, "batch_size": 10, "validation_samples": 2}
ENVIRONMENT = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"}


def binary_data(pairs=40, x_unlabeled=60, y_unlabeled=60, seed=0):
    """y is a noisy copy of x's first four bits."""
    generator = np.random.RandomState(seed)
    x = (generator.rand(400, 6) < 0.5).astype(np.uint8)
    y = x[:, :4] ^ (generator.rand(400, 4) < 0.05)
    return bcde_tf.SemiSupervisedData(
        x[:pairs],
        y[:pairs],
        x_unlabeled=x[100 : 100 + x_unlabeled],
        y_unlabeled=y[200 : 200 + y_unlabeled],
        validation=(x[300:350], y[300:350]),
        test=(x[350:], y[350:]),
    )


def make(method="conditional", data=None, model_options=None, **options):
    return make_trainer(method, data or binary_data(), TINY | (model_options or {}), **QUICK | options)


def skip_compilation(monkeypatch):
    """Make automatic runs a few uncompiled steps."""
    monkeypatch.setattr("bcde_tf.training.settings.MAX_AUTOMATIC_STEPS", 3)
    monkeypatch.setattr("bcde_tf.estimator.plan.ROUNDS", 2)
    monkeypatch.setattr("bcde_tf.data.arrays.folds.FOLDS", 2)
    monkeypatch.setattr("bcde_tf.estimator.plan.STEP_RANGE", (10, 10))
    monkeypatch.setattr("bcde_tf.models.contract.Parts.suits_xla", False)


def fit(*rows, **more):
    return bcde_tf.DensityEstimator(effort=0.01, verbose=False).fit(*rows, **more)


def houses(rows, seed):
    size, age, noise = np.random.RandomState(seed).randn(3, rows)
    return pd.DataFrame({"size": size, "age": age}), pd.Series(size - age / 2 + 0.3 * noise, name="price")


def learn(frame, target=False, kinds=None):
    """The schema of a frame's columns, and their values."""
    declared = {name: table_kinds.Declared.parse(name, kind) for name, kind in (kinds or {}).items()}
    side = problem.Side(name := "y" if target else "x", {name: frame}, problem.Options())
    schema, (values,) = side.learn(side.draft(declared), len(frame))
    return schema, values


def assert_same_weights(a, b):
    for first, second in zip(a.get_weights(), b.get_weights(), strict=True):
        np.testing.assert_array_equal(first, second)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, **{"env": ENVIRONMENT, "capture_output": True, "text": True, "cwd": ROOT} | options)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def write_svhn(folder, counts=(60, 20)):
    generator = np.random.RandomState(0)
    images = [generator.randint(0, 256, (n, 32, 32, 3), np.uint8) for n in counts]
    for name, part in zip(("train", "test"), images, strict=True):
        labels = np.arange(len(part))[:, None] % 10 + 1
        scipy.io.savemat(folder / f"{name}_32x32.mat", {"X": np.moveaxis(part, 0, -1), "y": labels})
    return images


def write_celeba(folder, count=60):
    """Image i is grey of level 4 i, inside a white border that the crop removes."""
    with zipfile.ZipFile(folder / "img_align_celeba.zip", "w") as archive:
        for i in reversed(range(count)):
            pixels = np.full((218, 178, 3), 255, np.uint8)
            pixels[32:184, 8:168] = 4 * i
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "JPEG", quality=95)
            archive.writestr(f"img_align_celeba/{i + 1:06}.jpg", file.getvalue())
    return folder / "img_align_celeba.zip"


def linear_network(head, kernel, variance=None):
    """A link whose mean is rows @ kernel."""
    network = Network(tf_keras.layers.Identity(), head, "linear")
    network(tf.zeros([1, len(kernel)]))
    network.head.outputs[0].kernel.assign(kernel)
    if variance is not None:
        for layer in head.outputs:
            layer.moving_variance.assign(layer.moving_variance - EPSILON)
        head.outputs[1].kernel.assign(0 * kernel)
        head.outputs[1].beta.assign(np.full(kernel.shape[1], np.log(np.expm1(variance - 1e-5))))
    return network


def at_epoch(number, action):
    return tf_keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: epoch == number and action())


def interrupt(trainer, epoch, callbacks=()):
    """Fit until Ctrl-C comes in `epoch`, counted from 0."""
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit([*callbacks, at_epoch(epoch, lambda: signal.raise_signal(signal.SIGINT))])
