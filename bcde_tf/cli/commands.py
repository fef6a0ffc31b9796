"""What each subcommand does. Each returns its result as plain values by name."""

from argparse import Namespace
from typing import Any

import numpy as np

import bcde_tf
from bcde_tf import checks, files
from bcde_tf.cli import inputs
from bcde_tf.methods import ARCHITECTURES, METHODS, make_trainer
from bcde_tf.runtime import start_tensorflow

Result = dict[str, Any]


def demo(arguments: Namespace) -> Result:
    steps = checks.integer("--steps", arguments.steps, 2)
    data = bcde_tf.load_task("mnist", task="q2", n_labeled=5000, seed=arguments.seed)
    assert data.test is not None
    start_tensorflow()
    result: Result = {}
    models = {}
    # Without the BJDE a longer run only overfits, so the conditional one gets fewer steps.
    for name, method, length in (("conditional", "conditional", 3 * steps // 4), ("hybrid", "hybrid_factored", steps)):
        trainer = make_trainer(
            method,
            data,
            {"hidden_size": 256, "likelihood": "bernoulli"},
            epochs=2,
            steps_per_epoch=max(1, length // 2),
            validate_every=1,
            validation_samples=10,
            preset="automatic",
            learning_rate=4e-3,
            seed=arguments.seed,
            directory=arguments.out / name,
        )
        trainer.fit()
        trainer.model.save(arguments.out / name / "model.keras")
        result[f"{name}_test_loss"] = _loss(trainer.model.log_prob(*data.test, seed=arguments.seed))
        models[name.capitalize()] = trainer.model
    picture = arguments.out / "completions.png"
    bcde_tf.plot_completions(models, data, picture, n_images=14, seed=arguments.seed)
    return result | {"picture": str(picture)}


def train(arguments: Namespace) -> Result:
    method, out = arguments.method, arguments.out
    training = _given(arguments, "epochs", "batch_size", "patience", "learning_rate", "seed")
    hybrid = METHODS[method].hybrid
    for name, applies in (("tie_strength", hybrid), ("alpha", hybrid), ("pretrain_epochs", method == "pretrained")):
        if _given(arguments, name) and not applies:
            raise ValueError(f"--{name.replace('_', '-')} does not apply to --method {method}")
        training |= _given(arguments, name)
    if method == "pretrained":
        training.setdefault("pretrain_epochs", 20)
    data = inputs.training_data(arguments)
    architecture = {**ARCHITECTURES.get(arguments.data, {}), "standardize": not arguments.no_standardize}
    if arguments.binarize:
        architecture["likelihood"] = "bernoulli"
    architecture |= _given(arguments, "hidden_size", "latent_size", "x_likelihood", "y_likelihood")
    start_tensorflow()
    compiled = False if arguments.no_xla else None
    trainer = make_trainer(method, data, architecture, **training, directory=out, jit_compile=compiled)
    history, model = trainer.fit(), trainer.model
    model.save(out / "model.keras")
    bcde_tf.plot_history(history, out / "history.png")
    result = {"model": str(out / "model.keras"), "best_epoch": history.best_epoch, "validation_loss": history.best_loss}
    if data.test:
        result["test_loss"] = _loss(model.log_prob(*data.test, seed=arguments.seed, jit_compile=compiled))
    return result


def evaluate(arguments: Namespace) -> Result:
    arrays = inputs.test_arrays(inputs.read(arguments, ("x", "y")))
    start_tensorflow()
    model = bcde_tf.load_model(arguments.model)
    log_probs = model.log_prob(arrays["x"], arrays["y"], arguments.importance_samples, seed=arguments.seed)
    if not len(log_probs):
        raise ValueError(f"{arguments.data} holds no pairs")
    return {"loss": _loss(log_probs), "pairs": len(log_probs), "importance_samples": arguments.importance_samples}


def sample(arguments: Namespace) -> Result:
    found, out = inputs.read(arguments, ("x",)), arguments.out
    if out.suffix != ".npz" and not (out.suffix == ".png" and isinstance(found, bcde_tf.ImageTask)):
        raise ValueError(f"--out must end in .npz or, for an image task, in .png, unlike {out}")
    if out.exists() and isinstance(found, dict) and out.samefile(arguments.data):
        raise ValueError(f"--out would overwrite the input {out}")
    start_tensorflow()
    model = bcde_tf.load_model(arguments.model)
    with files.replacing(out) as partial:
        if isinstance(found, bcde_tf.ImageTask) and out.suffix == ".png":
            bcde_tf.plot_completions(model, found, partial, n_samples=arguments.samples, seed=arguments.seed)
        else:
            np.savez(
                partial, samples=model.sample(inputs.test_arrays(found)["x"], arguments.samples, seed=arguments.seed)
            )
    return {"samples": str(out)}


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def _loss(log_probs: np.ndarray) -> float:
    return -float(np.mean(log_probs, dtype=np.float64))
