import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import tf_keras
from helpers import ENVIRONMENT, assert_same_weights, binary_data, interrupt, make, python, wait_for

import bcde_tf

SCRIPT = """
import sys, conftest
from helpers import make
from bcde_tf.training import step
step.MAX_STEPS_A_CALL = 3
trainer = make("pretrained", directory=sys.argv[1], checkpoint_seconds=0, **{options})
trainer.fit()
"""


def steps_taken(directory):
    if not (directory / "checkpoint.npz").exists():
        return {}
    with np.load(directory / "checkpoint.npz") as stored:
        return json.loads(stored["state"].tobytes())["progress"]["steps"]


def test_a_run_killed_in_each_phase_ends_like_an_undisturbed_one(tmp_path):
    options = {"pretrain_epochs": 9, "epochs": 20, "decay_fraction": 0.5, "learning_rate": 0.01}
    for phase, total in (("pretraining", 90), ("training", 80)):
        process = subprocess.Popen([sys.executable, "-c", SCRIPT.format(options=options), tmp_path], env=ENVIRONMENT)
        try:
            wait_for(lambda phase=phase: steps_taken(tmp_path).get(phase, 0) > 10)
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(RuntimeError, match="another live process"):
                make("pretrained", directory=tmp_path, **options).fit()
        finally:
            process.kill()
            process.wait()
        assert steps_taken(tmp_path)[phase] < total
    resumed, undisturbed = make("pretrained", directory=tmp_path, **options), make("pretrained", **options)
    a, b = resumed.fit(), undisturbed.fit()
    assert_same_weights(resumed.model, undisturbed.model)
    np.testing.assert_equal((a.history, a.pretraining), (b.history, b.pretraining))
    assert not list(tmp_path.glob(".partial*"))


def test_ctrl_c_and_then_more_epochs_give_the_long_run(tmp_path):
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options = {"validate_every": 2, "directory": tmp_path}
    short = make("hybrid_factored", epochs=3, **options)
    ctrl_c = tf_keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        short.fit([ctrl_c])
    assert steps_taken(tmp_path) == {"training": 1}
    short.fit()
    longer, whole = make("hybrid_factored", epochs=6, **options), make("hybrid_factored", epochs=6, validate_every=2)
    assert longer.fit()["loss"] == whole.fit()["loss"]
    assert_same_weights(longer.model, whole.model)
    assert_same_weights(longer.joint, whole.joint)


def test_another_run_in_the_directory_is_refused_with_the_reason(tmp_path):
    options = {"epochs": 2, "decay_fraction": 0.5, "directory": tmp_path}
    make(**options).fit()
    stored = (tmp_path / "checkpoint.npz").read_bytes()
    for change, reason in [
        ({"learning_rate": 0.1}, "learning_rate was 0.0005 and is now 0.1"),
        ({"epochs": 1}, "epochs was 2 and is now 1"),
        ({"epochs": 3}, "schedule ends at 2 epochs"),
        ({"data": binary_data(seed=1)}, "its data differs"),
        ({"model_options": {"hidden_size": 9}}, "hidden_size was 8 and is now 9"),
        ({"method": "hybrid"}, "trainer was 'ConditionalTrainer'"),
    ]:
        with pytest.raises(ValueError, match=reason):
            make(**options | change).fit()
    assert (tmp_path / "checkpoint.npz").read_bytes() == stored
    (tmp_path / "checkpoint.npz").write_bytes(stored[:1000])
    with pytest.raises(ValueError, match="truncated"):
        make(**options).fit()


def test_a_non_finite_loss_names_its_step_and_keeps_the_checkpoint(tmp_path):
    trainer = make("gsnn", epochs=5, directory=tmp_path, checkpoint_seconds=0)
    kernel = trainer.model.x_to_z.body.hidden[0].kernel
    spoil = tf_keras.callbacks.LambdaCallback(on_epoch_begin=lambda e, _: e == 2 and kernel.assign(np.nan * kernel))
    with pytest.raises(FloatingPointError, match="loss is not finite at step 9 of training"):
        trainer.fit([spoil])
    assert steps_taken(tmp_path) == {"training": 8}
    assert np.isfinite(kernel.numpy()).all()
    assert isinstance(history := trainer.fit(), bcde_tf.History)
    assert np.isfinite(history["loss"]).sum() == 5


def test_other_starting_weights_are_refused_and_the_runs_own_are_not(tmp_path):
    first = make("gsnn", epochs=2, directory=tmp_path)
    first.fit()
    tuned, continued = (make("gsnn", epochs=2, directory=tmp_path) for _ in range(2))
    tuned.model.set_weights([1.01 * w if w.ndim == 2 else w for w in first.model.get_weights()])
    with pytest.raises(ValueError, match="began with other weights"):
        tuned.fit()
    continued.model.set_weights(first.model.get_weights())
    assert len(continued.fit()["loss"]) == 2


def test_sigterm_saves_and_then_ends_the_process(tmp_path):
    script = """
import conftest, signal, sys
from helpers import at_epoch, make
make("gsnn", epochs=9, directory=sys.argv[1]).fit([at_epoch(5, lambda: signal.raise_signal(signal.SIGTERM))])
"""
    assert python("-c", script, tmp_path).returncode == -signal.SIGTERM
    assert steps_taken(tmp_path) == {"training": 24}


@pytest.mark.parametrize("layer", ["Dropout", "GaussianNoise", "AlphaDropout"])
def test_a_users_noisy_layer_follows_the_seed_and_resumes_exactly(layer, tmp_path):
    def trainer(rate=0.5, **options):
        body = tf_keras.Sequential([tf_keras.layers.Dense(4), getattr(tf_keras.layers, layer)(rate)])
        return make("gsnn", model_options={"x_encoder": body}, epochs=3, jit_compile=layer == "Dropout", **options)

    interrupt(trainer(directory=tmp_path), 1)
    assert trainer(directory=tmp_path).fit()["loss"] == trainer().fit()["loss"] != trainer(0.0).fit()["loss"]
