"""`bcde predict`: means and quantiles for a table or an .npz file, and completions of images."""

from argparse import Namespace
from pathlib import Path

from bcde_tf import checks
from bcde_tf.cli import inputs, pictures, sources


def run(arguments: Namespace) -> inputs.Result:
    if not inputs.is_table(arguments) and Path(arguments.data).suffix != ".npz":
        return pictures.complete(arguments)
    checks.levels(arguments.quantiles)
    source = sources.open_source(arguments, with_y=False)
    out = source.output("predictions")
    distribution = inputs.load(arguments.model).predict_distribution(source.x, seed=arguments.seed)
    return {"predictions": str(out)} | source.write_predictions(distribution, out)
