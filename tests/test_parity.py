"""The production models, objectives and update against numbers from the authors' program."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import bcde_tf

FILES = sorted((Path(__file__).parent / "reference").glob("*.npz"))


def section(reference, prefix):
    return {key.removeprefix(prefix): reference[key] for key in reference if key.startswith(prefix)}


def given_noise(noise):
    return lambda name, shape: tf.convert_to_tensor(noise[name])


def build(reference):
    """The file's trainer on data of the file's unlabelled share, and its variables under the file's names."""
    method = str(reference["method"])
    unlabeled = round(100 * float(reference["u"])) if method.startswith("hybrid") else 0
    x, y = np.zeros((100, 12)), np.zeros((100, 10))
    data = bcde_tf.SemiSupervisedData(
        x[unlabeled:], y[unlabeled:], x_unlabeled=x[:unlabeled], y_unlabeled=y[:unlabeled], validation=(x, y)
    )
    model = bcde_tf.BCDE.for_data(data, factored=method == "hybrid_factored", hidden_size=16, latent_size=4)
    if method.startswith("hybrid"):
        trainer = bcde_tf.HybridTrainer(model, data, epochs=1, tie_strength=float(reference["tie_strength"]))
    else:
        trainer = bcde_tf.ConditionalTrainer(model, data, epochs=1, pretrain_epochs=int(method == "pretrained"))
    variables = trainer.phases[0].objective.all_weights()
    if method == "pretrained":
        variables = {name.replace("bjde/", "bcde/"): v for name, v in variables.items()}
    variables = {name: v for name, v in variables.items() if not name.endswith(("/shift", "/scale"))}
    start = section(reference, "weights/")
    assert variables.keys() == start.keys()
    for name, variable in variables.items():
        variable.assign(start[name])
    return trainer, variables


def step_inputs(reference, step, phase):
    batch = {name: reference[f"step{step}/batch/{name}"] for name in phase.pools}
    return batch, given_noise(section(reference, f"step{step}/noise/"))


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def reference(request):
    return dict(np.load(request.param))


def test_every_method_has_a_file():
    assert len(FILES) == 5


def test_importance_weighted_loss(reference, monkeypatch):
    trainer, _ = build(reference)
    # log_prob pads the 8 rows to its block size.
    noise = {name: np.pad(e, [(0, 0), (0, 192), (0, 0)]) for name, e in section(reference, "eval/noise/").items()}
    monkeypatch.setattr("bcde_tf.models.importance.stateless_noise", lambda *_: given_noise(noise))
    monkeypatch.setattr("bcde_tf.models.compiled._shared", {})
    log_probs = trainer.model.log_prob(reference["eval/batch/x"], reference["eval/batch/y"], importance_samples=5)
    np.testing.assert_allclose(-log_probs.mean(), reference["eval/loss"], rtol=1e-5)


def test_gradients(reference):
    trainer, _ = build(reference)
    phase = trainer.phases[0]
    _, gradients = phase.objective.gradients(*step_inputs(reference, 0, phase))
    expected = section(reference, "step0/gradients/")
    assert gradients.keys() <= expected.keys()
    for name, gradient in expected.items():
        np.testing.assert_allclose(gradients.get(name, 0), gradient, atol=5e-5, rtol=0, err_msg=name)


def test_terms_and_weights_after_compiled_steps(reference):
    trainer, variables = build(reference)
    plan = [(phase, step) for phase in trainer.phases for step in range(3 if len(trainer.phases) == 1 else 2)]
    assert f"step{len(plan)}/loss" not in reference
    compiled = {
        phase: tf.function(
            lambda batch, noise, step, phase=phase: phase.step(
                batch, given_noise(noise), step, trainer.settings.learning_rate, 1.0
            ),
            jit_compile=True,
            autograph=False,
        )
        for phase in trainer.phases
    }
    for index, (phase, step) in enumerate(plan):
        batch, _ = step_inputs(reference, index, phase)
        report = compiled[phase](batch, section(reference, f"step{index}/noise/"), tf.constant(step)).numpy()
        expected = {"loss": reference[f"step{index}/loss"], **section(reference, f"step{index}/terms/")}
        expected = {name: float(value) for name, value in expected.items()}
        assert dict(zip(phase.objective.term_names, report, strict=False)) == pytest.approx(expected, rel=1e-5)
    for name, value in section(reference, "final/").items():
        feeds_batch_norm = name.endswith("/bias") and "/logits/" not in name
        if not feeds_batch_norm and not (name.startswith("bjde/") and "/moving_" in name):
            np.testing.assert_allclose(variables[name], value, atol=1e-4, rtol=0, err_msg=name)
