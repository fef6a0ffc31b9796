"""`bcde train`: the estimator, or one of the paper's methods."""

import sys
from argparse import Namespace
from pathlib import Path

import bcde_tf
from bcde_tf import devices
from bcde_tf.cli import inputs
from bcde_tf.estimator.storage.directory import holds_a_fit
from bcde_tf.methods import ARCHITECTURES, METHODS, make_trainer
from bcde_tf.runtime import start_tensorflow

TRAINING = ("epochs", "batch_size", "patience", "learning_rate")


def run(arguments: Namespace) -> inputs.Result:
    method, out = arguments.method or ("auto" if inputs.is_table(arguments) else "hybrid"), arguments.out
    if not inputs.is_table(arguments):
        inputs.refuse(arguments, ("ignore", "kind", "group", "time", "weight", "encoding"), "is for tables")
    _check_out(out, method)
    if method == "auto":
        return _fit_estimator(arguments)
    if inputs.is_table(arguments):
        raise ValueError(f"a table trains with --method auto, not {method}")
    training = inputs.given(arguments, *TRAINING, "seed")
    hybrid = METHODS[method].hybrid
    own = {"tie_strength": hybrid, "alpha": hybrid, "pair_weight": hybrid, "pretrain_epochs": method == "pretrained"}
    inputs.refuse(
        arguments, ("effort", *(name for name in own if not own[name])), f"does not apply to --method {method}"
    )
    training |= inputs.given(arguments, *own)
    if method == "pretrained":
        training.setdefault("pretrain_epochs", 20)
    data = inputs.training_data(arguments)
    start_tensorflow()
    from bcde_tf.models import photos

    named = isinstance(data, bcde_tf.ImageTask) and data.memory and not data.memory["images"]
    architecture = dict(ARCHITECTURES.get(arguments.data if named else "", {}))
    if arguments.architecture:
        architecture.pop("filters", None)
    if arguments.binarize:
        architecture["likelihood"] = "bernoulli"
    if photos.architecture(data) == "coarse_to_fine":
        architecture = {}
    if (
        Path(arguments.data).is_dir()
        and photos.architecture(data) != "mlp"
        and not (arguments.method or arguments.binarize)
    ):
        method, model_defaults, training_defaults = photos.command_defaults(data, training)
        architecture, training = architecture | model_defaults, training_defaults | training
    architecture["standardize"] = not arguments.no_standardize
    architecture |= inputs.given(arguments, "hidden_size", "latent_size", "x_likelihood", "y_likelihood")
    compiled = False if arguments.no_xla else None
    trainer = make_trainer(method, data, architecture, **training, directory=out, jit_compile=compiled)
    devices.announce()
    history, model = trainer.fit(), trainer.model
    model.save(out / "model.keras")
    bcde_tf.plot_history(history, out / "history.png")
    result = {"model": str(out / "model.keras"), "best_epoch": history.best_epoch, "validation_loss": history.best_loss}
    if data.test:
        result["test_loss"] = inputs.loss(model.log_prob(*data.test, seed=arguments.seed, jit_compile=compiled))
    return result


def _check_out(out: Path, method: str) -> None:
    """A run's own checkpoints say whether it may go on in a folder. Nothing else there may be replaced."""
    estimators = holds_a_fit(out)
    own = estimators if method == "auto" else (out / "checkpoint.npz").exists() and not estimators
    if not own and (estimators or (out / "model.keras").exists()):
        raise ValueError(f"{out} already holds another model: give --out a new folder")


def _fit_estimator(arguments: Namespace) -> inputs.Result:
    from bcde_tf.cli import tables
    from bcde_tf.data.problem import Given

    chosen = (*TRAINING, "tie_strength", "alpha", "pair_weight", "pretrain_epochs", "hidden_size", "latent_size")
    inputs.refuse(arguments, (*chosen, "no_standardize", "no_xla"), "does not apply to --method auto: see --effort")
    if inputs.is_images(arguments.data) and not inputs.is_table(arguments):
        raise ValueError("--method auto takes a table or an .npz file")
    if inputs.is_table(arguments):
        given = tables.training_rows(arguments)
    else:
        given = dict(inputs.read_npz(Path(arguments.data), ("x", "y")))
        inputs.refuse(arguments, inputs.TASK_OPTIONS, f"is for image tasks, not for {arguments.data}")
    options = inputs.given(arguments, "effort", "x_likelihood", "y_likelihood", "keep_wild", "seed")
    estimator = bcde_tf.DensityEstimator(kinds=given.pop("kinds", None), directory=arguments.out, **options)
    problem = estimator.prepare(Given(**given))
    start_tensorflow()
    devices.announce()
    estimator.fit_prepared(problem).save(path := arguments.out / "model.keras")
    print(estimator.report_.figures(), file=sys.stderr)
    losses = {name: loss for name, loss in estimator.report_.items() if name.endswith("_loss") and loss is not None}
    return {"model": str(path), **losses}
