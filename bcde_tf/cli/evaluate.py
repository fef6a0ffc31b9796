"""`bcde evaluate`: the loss on pairs, and for a table each target's error and coverage."""

from argparse import Namespace

from bcde_tf.cli import inputs, sources


def run(arguments: Namespace) -> inputs.Result:
    source = sources.open_source(arguments, with_y=True)
    model = inputs.load(arguments.model)
    samples = arguments.importance_samples
    if samples is None:
        samples = 1000 if inputs.is_estimator(model) else 100
    log_probs = model.log_prob(source.x, source.y, samples, seed=arguments.seed)
    return {"loss": inputs.loss(log_probs), "pairs": len(log_probs), "importance_samples": samples} | source.errors(
        model
    )
