"""`bcde sample`: draws of y, as a table, as arrays or as a picture."""

from argparse import Namespace
from pathlib import Path

import numpy as np

import bcde_tf
from bcde_tf import checks, files
from bcde_tf.cli import inputs
from bcde_tf.data.names import unused


def run(arguments: Namespace) -> inputs.Result:
    if inputs.is_table(arguments):
        return _of_a_table(arguments)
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


def _of_a_table(arguments: Namespace) -> inputs.Result:
    import pandas as pd

    tables, count = inputs.tables(arguments), checks.integer("--samples", arguments.samples)
    frame, y, out = tables.read_to_write(arguments, "samples.csv", count)
    draws = inputs.load(arguments.model).sample(frame, count, seed=arguments.seed).reshape(count, len(frame), -1)
    drawn = pd.DataFrame(draws.swapaxes(0, 1).reshape(count * len(frame), -1), columns=y.names).infer_objects()
    drawn = drawn.astype({c.name: np.int64 for c in y.columns if c.ordered and c.supports[-1].kind != "real"})
    drawn.insert(0, unused("sample", y.names), np.tile(np.arange(1, count + 1), len(frame)))
    tables.write(tables.beside(frame.loc[frame.index.repeat(count)].reset_index(drop=True), drawn, y), out)
    return {"samples": str(out), "rows": len(drawn)}
