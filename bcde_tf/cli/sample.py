"""`bcde sample`: draws of y, as a table, as arrays or as a picture."""

from argparse import Namespace

import bcde_tf
from bcde_tf import checks, files
from bcde_tf.cli import inputs, sources


def run(arguments: Namespace) -> inputs.Result:
    count = checks.integer("--samples", arguments.samples)
    source = sources.open_source(arguments, with_y=False)
    out = source.output("samples", count)
    model = inputs.load(arguments.model)
    if isinstance(source, sources.ArraySource) and source.task and out.suffix == ".png":
        with files.replacing(out) as partial:
            bcde_tf.plot_completions(model, source.task, partial, n_samples=count, seed=arguments.seed)
        return {"samples": str(out)}
    if inputs.is_estimator(model):
        inputs.refuse(arguments, ("decoder_mean",), "does not apply to a model of --method auto")
    options = {"decoder_mean": True} if arguments.decoder_mean else {}
    samples = model.sample(source.x, count, seed=arguments.seed, **options)
    return {"samples": str(out)} | source.write_samples(samples, out)
