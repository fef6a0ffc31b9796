"""Measure what the folder of runs still lacks, and write the tables and the plot."""

import argparse
import concurrent.futures
import itertools
import os
import subprocess
import sys
from pathlib import Path

from bcde_tf import checks, files
from bcde_tf.cli.errors import run_command
from reproduce.comparison import page, scores
from reproduce.comparison.sets import SETS, TABLE_PAIRS, WIDE
from reproduce.running.machine import CHECKOUT

PEERS = ("ngboost", "flow", "treeffuser")
AT_THE_MAIN_SIZE = (*PEERS, "ebieot", "cheap")


def usual_sizes(method: str, name: str) -> list[int]:
    """The main size comes first in its process, so its time includes compilation."""
    if name in WIDE:
        return [page.MAIN] if method in AT_THE_MAIN_SIZE else [page.MAIN, 100, 1000]
    few = [page.FEW_SPECTRA] if name == "meats" and method in ("estimator", "pls") else []
    return few if method == "pls" else [TABLE_PAIRS, *few]


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--peers", type=Path, default=sys.executable, help="a Python that has the peers and the data")
    parser.add_argument("--method", default=",".join(scores.METHODS))
    parser.add_argument("--set", default=",".join(SETS))
    parser.add_argument("--pairs", type=numbers, help="by default those of results/compare.md")
    parser.add_argument("--seed", type=numbers, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    methods, sets = arguments.method.split(","), arguments.set.split(",")
    if unknown := sorted({*methods} - {*scores.METHODS} | {*sets} - SETS.keys()):
        raise ValueError(f"{unknown[0]!r} is none of {', '.join([*scores.METHODS, *SETS])}")
    path = files.as_path(arguments.runs).absolute() / scores.FILE
    if not all((path.with_name(scores.DATA) / f"{name}.npz").exists() for name in sets):
        export = [arguments.peers.absolute(), "-m", "reproduce.comparison.sources", path.with_name(scores.DATA)]
        if subprocess.call(export, cwd=CHECKOUT):
            raise RuntimeError(f"{arguments.peers} cannot read the data: `make compare` installs its packages")
    done, commands = {score.key for score in scores.read(path)}, []
    for seed, method, name in itertools.product(arguments.seed, methods, sets):
        applies = method in (scores.WIDE_METHODS if name in WIDE else scores.TABLE_METHODS)
        sizes = (arguments.pairs or usual_sizes(method, name)) if applies else []
        if wanted := [str(pairs) for pairs in sizes if (method, name, pairs, seed) not in done]:
            python = arguments.peers.absolute() if method in PEERS else sys.executable
            commands.append([python, "-m", "reproduce.comparison.scores", path, method, name, str(seed), *wanted])
    print(f"{sum(len(command) - 7 for command in commands)} fits to make. results/compare.md has the published ones.")
    # With matrices this small, more BLAS threads only spin.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with concurrent.futures.ThreadPoolExecutor(checks.integer("JOBS", arguments.jobs)) as pool:
        failed = sum(pool.map(lambda c: subprocess.call(c, cwd=CHECKOUT, env=environment) != 0, commands))
    found = scores.read(path)
    files.write_text(path.with_suffix(".md"), tables := f"{page.of_tables(found)}\n{page.of_wide_sets(found)}")
    page.plot(found, path.with_suffix(".png"))
    print(f"\n{tables}\nWrote {path.with_suffix('.md')} and {path.with_suffix('.png')}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(run_command(main))
