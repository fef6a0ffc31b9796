"""What each subcommand does. Each returns its result as plain values by name."""

import importlib
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import bcde_tf
from bcde_tf import checks, files
from bcde_tf.cli import inputs
from bcde_tf.methods import ARCHITECTURES, METHODS, make_trainer
from bcde_tf.runtime import start_tensorflow

Result = dict[str, Any]
TRAINING = ("epochs", "batch_size", "patience", "learning_rate")


def _demo_schedules(steps: int | None, quick: bool) -> dict[str, dict[str, Any]]:
    steps = checks.integer("--steps", (1600 if quick else 4000) if steps is None else steps, 2)
    if not quick:
        # Without the BJDE a longer run only overfits, so the conditional one gets fewer steps.
        common = {"epochs": 2, "validate_every": 1, "learning_rate": 4e-3}
        lengths = {"conditional": 3 * steps // 4, "hybrid": steps}
        return {name: common | {"steps_per_epoch": max(1, length // 2)} for name, length in lengths.items()}
    # A conditional step takes a third of a hybrid one's time, so it gets more. Each schedule was chosen on validation.
    hybrid = {"learning_rate": 8e-3, "kl_warmup_fraction": 0.5, "pair_weight": 2, "conditional_weight": 3}
    return {
        "conditional": {"epochs": 1, "steps_per_epoch": 2 * steps, "learning_rate": 4e-3, "weight_decay": 0.5},
        "hybrid": {"epochs": 1, "steps_per_epoch": steps, **hybrid},
    }


def demo(arguments: Namespace) -> Result:
    schedules = _demo_schedules(arguments.steps, arguments.quick)
    data = bcde_tf.load_task("mnist", task="q2", n_labeled=5000, seed=arguments.seed)
    assert data.test is not None
    start_tensorflow()
    result: Result = {}
    models = {}
    for name, method in (("conditional", "conditional"), ("hybrid", "hybrid_factored")):
        trainer = make_trainer(
            method,
            data,
            {"hidden_size": 256, "likelihood": "bernoulli"},
            validation_samples=10,
            preset="automatic",
            seed=arguments.seed,
            directory=arguments.out / name / ("quick" if arguments.quick else ""),
            **schedules[name],
        )
        trainer.fit()
        trainer.model.save(arguments.out / name / "model.keras")
        result[f"{name}_test_loss"] = _loss(trainer.model.log_prob(*data.test, seed=arguments.seed))
        models[name.capitalize()] = trainer.model
    picture = arguments.out / "completions.png"
    bcde_tf.plot_completions(models, data, picture, n_images=14, seed=arguments.seed)
    return result | {"picture": str(picture)}


def train(arguments: Namespace) -> Result:
    method, out = arguments.method or ("auto" if _is_table(arguments) else "hybrid"), arguments.out
    if not _is_table(arguments):
        inputs.refuse(arguments, ("ignore", "kind"), "is for tables")
    if method == "auto":
        return _fit_estimator(arguments)
    if _is_table(arguments):
        raise ValueError(f"a table trains with --method auto, not {method}")
    training = _given(arguments, *TRAINING, "seed")
    hybrid = METHODS[method].hybrid
    own = {"tie_strength": hybrid, "alpha": hybrid, "pair_weight": hybrid, "pretrain_epochs": method == "pretrained"}
    inputs.refuse(
        arguments, ("effort", *(name for name in own if not own[name])), f"does not apply to --method {method}"
    )
    training |= _given(arguments, *own)
    if method == "pretrained":
        training.setdefault("pretrain_epochs", 20)
    data = inputs.training_data(arguments)
    named = isinstance(data, bcde_tf.ImageTask) and data.memory and not data.memory["images"]
    architecture = {
        **ARCHITECTURES.get(arguments.data if named else "", {}),
        "standardize": not arguments.no_standardize,
    }
    if arguments.architecture:
        architecture.pop("filters", None)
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


def _fit_estimator(arguments: Namespace) -> Result:
    chosen = (*TRAINING, "tie_strength", "alpha", "pair_weight", "pretrain_epochs", "hidden_size", "latent_size")
    inputs.refuse(arguments, (*chosen, "no_standardize", "no_xla"), "does not apply to --method auto: see --effort")
    if inputs.is_images(arguments.data) and not _is_table(arguments):
        raise ValueError("--method auto takes a table or an .npz file")
    given: Any = (
        _tables(arguments).training_rows(arguments) if _is_table(arguments) else inputs.read(arguments, ("x", "y"))
    )
    options = _given(arguments, "effort", "x_likelihood", "y_likelihood", "keep_wild", "seed")
    estimator = bcde_tf.DensityEstimator(kinds=given.pop("kinds", None), directory=arguments.out, **options)
    problem = estimator.prepare(**given)
    start_tensorflow()
    estimator.fit_prepared(problem).save(path := arguments.out / "model.keras")
    print(estimator.report_, file=sys.stderr)
    losses = {name: loss for name, loss in estimator.report_.items() if name.endswith("_loss") and loss is not None}
    return {"model": str(path), **losses}


def evaluate(arguments: Namespace) -> Result:
    if _is_table(arguments):
        return _tables(arguments).evaluate(arguments)
    inputs.refuse(arguments, ("plot",), "is for tables")
    arrays = inputs.test_arrays(inputs.read(arguments, ("x", "y")))
    model = inputs.load(arguments.model)
    usual = 1000 if hasattr(model, "report_") else 100
    samples = usual if arguments.importance_samples is None else arguments.importance_samples
    log_probs = model.log_prob(arrays["x"], arrays["y"], samples, seed=arguments.seed)
    if not len(log_probs):
        raise ValueError(f"{arguments.data} holds no pairs")
    return {"loss": _loss(log_probs), "pairs": len(log_probs), "importance_samples": samples}


def predict(arguments: Namespace) -> Result:
    if _is_table(arguments):
        return _tables(arguments).predict(arguments)
    source = Path(arguments.data)
    if source.suffix != ".npz":
        from bcde_tf.cli import pictures

        return pictures.complete(arguments)
    x, out = inputs.read_npz(source, ("x",))["x"], arguments.out or Path("predictions.npz")
    if out.suffix != ".npz":
        raise ValueError(f"--out must end in .npz, unlike {out}")
    files.check_not_input(out, source)
    model, seed = inputs.load(arguments.model), arguments.seed
    with files.replacing(out) as partial:
        np.savez(partial, mean=model.mean(x, seed=seed), quantiles=model.quantiles(x, arguments.quantiles, seed=seed))
    return {"predictions": str(out), "rows": len(x)}


def sample(arguments: Namespace) -> Result:
    if _is_table(arguments):
        return _tables(arguments).sample(arguments)
    found, out = inputs.read(arguments, ("x",)), arguments.out or Path("samples.npz")
    if out.suffix != ".npz" and not (out.suffix == ".png" and isinstance(found, bcde_tf.ImageTask)):
        raise ValueError(f"--out must end in .npz or, for an image task, in .png, unlike {out}")
    files.check_not_input(out, Path(arguments.data))
    model = inputs.load(arguments.model)
    if hasattr(model, "report_"):
        inputs.refuse(arguments, ("decoder_mean",), "does not apply to a model of --method auto")
    options = {"seed": arguments.seed} | ({"decoder_mean": True} if arguments.decoder_mean else {})
    with files.replacing(out) as partial:
        if isinstance(found, bcde_tf.ImageTask) and out.suffix == ".png":
            bcde_tf.plot_completions(model, found, partial, n_samples=arguments.samples, seed=arguments.seed)
        else:
            np.savez(partial, samples=model.sample(inputs.test_arrays(found)["x"], arguments.samples, **options))
    return {"samples": str(out)}


def _is_table(arguments: Namespace) -> bool:
    path = Path(arguments.data)
    return bool(getattr(arguments, "target", None)) or (files.table_kind(path) is not None and not path.is_dir())


def _tables(arguments: Namespace) -> Any:
    """The subcommands on tables, which need pandas."""
    inputs.refuse(arguments, (*inputs.TASK_OPTIONS, "decoder_mean"), f"is for image tasks, not for {arguments.data}")
    return importlib.import_module("bcde_tf.cli.tables")


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def _loss(log_probs: np.ndarray) -> float:
    return -float(np.mean(log_probs, dtype=np.float64))
