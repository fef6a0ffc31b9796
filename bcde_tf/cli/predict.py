"""`bcde predict`: means and quantiles for a table or an .npz file, and completions of images."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from bcde_tf import checks, files
from bcde_tf.cli import inputs


def run(arguments: Namespace) -> inputs.Result:
    if inputs.is_table(arguments):
        return _of_a_table(arguments)
    inputs.refuse(arguments, ("above", "encoding"), "is for tables")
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


def _of_a_table(arguments: Namespace) -> inputs.Result:
    tables, levels = inputs.tables(arguments), checks.levels(arguments.quantiles)
    frame, y, out = tables.read_to_write(arguments, "predictions.csv")
    limits = tables.limits(arguments.above, y)
    distribution = inputs.load(arguments.model).predict_distribution(frame, seed=arguments.seed)
    table = distribution.summary(levels)
    for label, (name, value) in limits.items():
        table.insert(table.shape[1] - 1, label, 1 - tables.as_frame(distribution.cdf({name: value}))[name], True)
    tables.write(tables.beside(frame, tables.rounded(table), y), out)
    return {"predictions": str(out), "rows": len(frame), "unfamiliar_rows": int(distribution.unfamiliar.sum())}
