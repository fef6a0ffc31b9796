"""The calls that made the runs in `stored/`, in the public interface of their release."""

import dataclasses

import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from PIL import Image

import bcde_tf

QUICK = {"jit_compile": False, "verbose": False, "batch_size": 10, "validation_samples": 2}
TINY = {"hidden_size": 3, "latent_size": 2}


def data(kind):
    values = np.random.RandomState(0).randn(90, 8).cumsum(1)
    x, y = {
        "real": (values[:, :3], 50 + 9 * values[:, 3:5]),
        "binary": (values[:, :5] > 0, values[:, 5:] > 0),
        "pixels": np.clip(128 + 30 * values, 0, 255).astype(np.uint8).reshape(90, 2, 2, 2, 1).swapaxes(0, 1),
    }[kind]
    y_unlabeled = None if kind == "real" else y[65:]
    return bcde_tf.SemiSupervisedData(x[:40], y[:40], x_unlabeled=x[40:65], y_unlabeled=y_unlabeled)


def automatic(directory):
    rows = data("real")
    return bcde_tf.HybridTrainer(bcde_tf.BCDE.for_data(rows, **TINY), rows, directory=directory, verbose=False)


def factored(directory):
    rows = data("binary")
    model = bcde_tf.BCDE.for_data(rows, factored=True, seed=1, **TINY)
    return bcde_tf.HybridTrainer(model, rows, epochs=4, tie_strength=0.1, alpha=0.3, directory=directory, **QUICK)


def pretrained(directory):
    rows = data("pixels")
    bodies = {"x_encoder": bcde_tf.conv_encoder([2]), "y_decoder": bcde_tf.conv_decoder((2, 2, 1), [2])}
    model = bcde_tf.BCDE.for_data(rows, **bodies, **TINY)
    return bcde_tf.ConditionalTrainer(model, rows, epochs=4, pretrain_epochs=2, directory=directory, **QUICK)


def cvae(directory):
    rows = data("real")
    model = bcde_tf.CVAE.for_data(rows, gsnn_weight=0.25, y_likelihood=bcde_tf.Gaussian(variance=90), **TINY)
    return bcde_tf.ConditionalTrainer(model, rows, epochs=4, weight_decay=0.1, directory=directory, **QUICK)


RUNS = {run.__name__: run for run in (automatic, factored, pretrained, cvae)}


def weighted(directory):
    """The run in `stored/weighted-v2`, on data frames."""
    x, y = (pd.DataFrame(np.sin(np.arange(120.0) ** power).reshape(40, 3), columns=list("abc")) for power in (1, 2))
    data = bcde_tf.SemiSupervisedData(x, y, x_unlabeled=x)
    options = {"tie_strength": np.inf, "pair_weight": 2, "conditional_weight": 3, "epochs": 4, "validate_every": 1}
    model = bcde_tf.BCDE.for_data(data, whiten=0.5, **TINY)
    return bcde_tf.HybridTrainer(model, data, **options, directory=directory, **QUICK)


def table():
    """The rows of `stored/estimator-v2`, with every kind of column."""
    rows = np.arange(60)
    x = {
        "real": np.sin(rows),
        "hour": rows % 24,
        "day": pd.date_range("2024", periods=60, freq="31h"),
        "flag": rows > 9,
    }
    y = {
        "size": 9 * np.sin(rows) + np.cos(rows**2),
        "count": (rows % 2) * rows,
        "colour": np.array(["r", "g", "?"])[rows % 3],
    }
    return pd.DataFrame(x), pd.DataFrame(y)


def survey(rows=200):
    """The rows of `stored/survey-v2`: two correlated reals, a count with many zeros, and a category."""
    a, b, first, second, chance = np.random.RandomState(1).randn(5, rows)
    x = {"a": a, "b": np.where(chance > 1.2, np.nan, b), "site": np.array(["North", "South"])[(a > b) * 1]}
    y = {
        "mass": 50 + 9 * a + 2 * first,
        "length": a - b + 0.4 * first + 0.2 * second,
        "visits": np.floor(np.exp(1.5 + a / 2 + second / 3)) * (chance < 0.3),
        "colour": np.array(["red", "green", "blue"])[np.digitize(b + second / 2, [-0.5, 0.5])],
    }
    return pd.DataFrame(x), pd.DataFrame(y)


def arrays():
    """The rows of `stored/arrays-v2`, whose `member-0` is the checkpoint of a fit that was stopped."""
    values = np.random.RandomState(2).randn(150, 7).cumsum(1)
    return values[:, :3], np.c_[values[:, 3:5], np.round(2 * values[:, 5:])].reshape(150, 2, 2)


def write_photos(folder):
    """The folder that `stored/photos-v2` was trained on: 24 noisy colour ramps of 8 x 8 pixels."""
    generator = np.random.RandomState(3)
    ramps = generator.rand(24, 1, 1, 3) * np.indices((8, 8)).sum(0)[..., None] * 15
    images = np.clip(ramps + 8 * generator.randn(24, 8, 8, 3), 0, 255).astype(np.uint8)
    folder.mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number:02}.png")
    return images


PHOTO_FLAGS = [
    "--architecture",
    "conv",
    "--task",
    "td",
    "--n-labeled",
    "8",
    "--hidden-size",
    "4",
    "--latent-size",
    "2",
    "--no-xla",
]


def own_network(directory):
    """The run in `stored/own-network-v2`, whose encoder is a functional model that has been built."""
    given = tf_keras.layers.Input((3,))
    hidden = tf_keras.layers.Dense(3, "tanh", kernel_regularizer="l2")(given)
    encoder = tf_keras.Model(given, tf_keras.layers.Add()([given, hidden]))
    decoder = tf_keras.Sequential([tf_keras.layers.Dense(4), tf_keras.layers.BatchNormalization()])
    rows = data("real")
    model = bcde_tf.BCDE.for_data(rows, x_encoder=encoder, y_decoder=decoder, from_scratch=True, **TINY)
    return bcde_tf.HybridTrainer(model, rows, epochs=4, validate_every=1, directory=directory, **QUICK)


def halves():
    """The rows of `stored/coarse-to-fine-v3`: the first three readings of short series, and the next five."""
    series = np.random.RandomState(4).randn(40, 8, 2).cumsum(1)
    return series[:, :3], series[:, 3:]


def labelled():
    """The rows of `stored/frozen-v3`, whose encoder has a frozen part and whose y is a real value and a class."""
    x = 50 + 9 * np.random.RandomState(5).randn(40, 3)
    return x, np.c_[x[:, 0] - x[:, 1], np.arange(40) % 3 + 4]


@tf_keras.saving.register_keras_serializable("stored")
@dataclasses.dataclass(frozen=True)
class StudentT(bcde_tf.Likelihood):
    """The likelihood of `stored/own-likelihood-v3`, as the docs of its release give it."""

    df: float = 3.0
    continuous = True
    outputs = ("location", "spread")

    def scaling(self, arrays, standardize):
        return bcde_tf.Gaussian().scaling(arrays, standardize)

    def distribution(self, outputs, shift, scale):
        return tfp.distributions.StudentT(self.df, outputs[0], tf.nn.softplus(outputs[1]) + 1e-3)
