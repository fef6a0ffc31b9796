"""`make test-small`: every method on real MNIST, compiled, on the device at hand."""

import os

import numpy as np
import pytest

import bcde_tf
from bcde_tf.methods import ARCHITECTURES, make_trainer

# These add nothing on a CPU: pre-training ends in conditional training, and the parity tests compile the hybrid step.
REPEATS = [pytest.param(method, marks=pytest.mark.device_only) for method in ("conditional", "hybrid")]


@pytest.mark.parametrize("method", [*REPEATS, "pretrained", "hybrid_factored", "cvae"])
def test_trains_evaluates_saves_and_reloads(method, tmp_path):
    data = bcde_tf.load_task("mnist", task="q2", n_labeled=1000)
    data.validation = tuple(part[:200] for part in data.validation)
    x, y = (part[:200] for part in data.test)
    options = {"epochs": 2, "steps_per_epoch": 60, "learning_rate": 0.02, "validation_samples": 10, "batch_size": 32}
    if method == "pretrained":
        options |= {"pretrain_epochs": 1, "pretrain_steps_per_epoch": 10}
    trainer = make_trainer(method, data, {"hidden_size": 16, "latent_size": 4}, **options, verbose=False)
    model, phase = trainer.model, trainer.phases[-1]
    devices, compiled = set(), phase.compiled[True]

    def noting_device(*arguments):
        report = compiled(*arguments)
        devices.add(report.backing_device)
        return report

    phase.compiled[True] = noting_device
    trainer.fit()
    devices |= {weight.device for weight in model.trainable_weights}
    loss = -model.log_prob(x, y, 10).mean()
    print(f"\n{method}: test loss {loss:.1f}, on {', '.join(sorted(d.split('device:')[-1] for d in devices))}")
    if os.environ.get("REQUIRE_GPU") == "1":
        assert all("GPU" in device for device in devices), "REQUIRE_GPU=1, but the work did not run on a GPU"
    # An untrained model scores about 392 ln 2 = 272.
    assert loss < 130
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(bcde_tf.load_model(tmp_path / "m.keras").encode(x), model.encode(x))


@pytest.mark.device_only
def test_a_convolutional_gaussian_model_trains():
    """Table 6's case."""
    images = np.kron(np.random.RandomState(0).randint(0, 256, (200, 1, 1, 3)), np.ones((1, 8, 8, 1))).astype(np.uint8)
    data = bcde_tf.SemiSupervisedData(images, images, x_unlabeled=images, y_unlabeled=images)
    architecture = ARCHITECTURES["celeba"] | {"hidden_size": 16, "latent_size": 4, "filters": [8, 8]}
    options = {"epochs": 3, "steps_per_epoch": 30, "learning_rate": 0.02, "batch_size": 32, "verbose": False}
    trainer = make_trainer("hybrid_factored", data, architecture, **options)
    losses = trainer.fit()["C"]
    assert losses[-1] < losses[0] - 3
    if os.environ.get("REQUIRE_GPU") == "1":
        assert all("GPU" in weight.device for weight in trainer.model.trainable_weights)
