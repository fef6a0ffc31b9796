"""`bcde evaluate`: the loss on pairs, and for a table each target's error and coverage."""

from argparse import Namespace

import numpy as np

from bcde_tf.cli import inputs


def run(arguments: Namespace) -> inputs.Result:
    if inputs.is_table(arguments):
        return _of_a_table(arguments)
    inputs.refuse(arguments, ("plot",), "is for tables")
    arrays = inputs.test_arrays(inputs.read(arguments, ("x", "y")))
    model = inputs.load(arguments.model)
    usual = 1000 if hasattr(model, "report_") else 100
    samples = usual if arguments.importance_samples is None else arguments.importance_samples
    log_probs = model.log_prob(arrays["x"], arrays["y"], samples, seed=arguments.seed)
    if not len(log_probs):
        raise ValueError(f"{arguments.data} holds no pairs")
    return {"loss": inputs.loss(log_probs), "pairs": len(log_probs), "importance_samples": samples}


def _of_a_table(arguments: Namespace) -> inputs.Result:
    from bcde_tf.estimator import evaluation

    frame, y = inputs.tables(arguments).read_for_model(arguments, "xy")
    if not (scored := ~np.isnan(y.read("y", frame).values).all(1)).any():
        raise ValueError("no row has a target to score")
    distribution = inputs.load(arguments.model).predict_distribution(frame := frame[scored], seed=arguments.seed)
    samples = 1000 if arguments.importance_samples is None else arguments.importance_samples
    loss = inputs.loss(distribution.log_prob(frame, samples))
    measured = distribution.measured(evaluation.measure, frame, 4)
    if arguments.plot:
        evaluation.plot_calibration(y, measured, arguments.plot)
    return {"loss": loss, "pairs": len(frame), "importance_samples": samples, "targets": evaluation.totals(y, measured)}
