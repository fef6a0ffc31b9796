"""The calls that made the runs in `stored/`, in the public interface of the first release."""

import numpy as np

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
