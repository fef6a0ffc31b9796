"""The arguments of `bcde`. Nothing heavy is imported until they are parsed."""

import argparse
import importlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bcde_tf import __version__
from bcde_tf.cli.errors import run_command
from bcde_tf.methods import METHODS

LIKELIHOODS = ("bernoulli", "gaussian", "discretized_logistic")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> Parser:
    parser = Parser(prog="bcde", description="Learn p(y | x) from few pairs and many unpaired examples.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("--seed", type=int, default=0, help="default 0")
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        return sub

    demo = command("demo", "Compare conditional and hybrid training on MNIST with 5,000 pairs.")
    demo.add_argument("--out", type=Path, default=Path("runs/demo"), help="the runs' folder (default %(default)s)")
    demo.add_argument("--steps", type=int, default=4000, help="of hybrid training (default %(default)s)")

    train = command("train", "Train a model, or resume its training.")
    _add_data(train)
    train.add_argument("--out", type=Path, default=Path("runs/train"), help="the run's folder (default %(default)s)")
    train.add_argument("--method", choices=METHODS, default="hybrid", help="default %(default)s")
    group = train.add_argument_group("model", "By default the paper's sizes, and likelihoods that suit the values.")
    for name in ("hidden-size", "latent-size"):
        group.add_argument(f"--{name}", type=int, metavar="N")
    for name in ("x-likelihood", "y-likelihood"):
        group.add_argument(f"--{name}", choices=LIKELIHOODS)
    group.add_argument("--no-standardize", action="store_true", help="leave real-valued columns as they are")
    group = train.add_argument_group("training", "Without --epochs, the length and the schedule are automatic.")
    for name in ("epochs", "pretrain-epochs", "batch-size", "patience"):
        group.add_argument(f"--{name}", type=int, metavar="N")
    for name in ("learning-rate", "tie-strength", "alpha"):
        group.add_argument(f"--{name}", type=float, metavar="X")
    group.add_argument("--no-xla", action="store_true", help="start sooner, and step more slowly")

    evaluate = command("evaluate", "Report -ln p(y | x) on a task's test pairs, or on an .npz file's x and y.")
    sample = command("sample", "Draw y for a task's test x, or for an .npz file's x.")
    for sub in (evaluate, sample):
        sub.add_argument("model", type=Path, help="a .keras file")
        _add_data(sub)
    evaluate.add_argument("--importance-samples", type=int, default=100, metavar="K", help="default %(default)s")
    sample.add_argument("--samples", type=int, default=3, metavar="N", help="for each x (default %(default)s)")
    sample.add_argument(
        "--out", type=Path, default=Path("samples.npz"), help="an .npz file (default %(default)s), or a .png picture"
    )
    return parser


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", help="an .npz file, a folder of images, mnist, svhn, celeba or a tensorflow-datasets name"
    )
    group = parser.add_argument_group("image tasks")
    group.add_argument("--task", choices=("q1", "q2", "q3", "td"), help="x is 1, 2 or 3 quadrants, or the top half")
    group.add_argument("--n-labeled", type=int, metavar="N", help="images that stay paired (default all)")
    group.add_argument("--shift", choices=("none", "sensitive", "invariant"))
    group.add_argument("--binarize", action="store_true", help="turn grey levels into 0 and 1")
    group.add_argument("--data-dir", type=Path, help="a folder with the data set's files, in place of a download")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)

    def run() -> None:
        result = getattr(importlib.import_module("bcde_tf.cli.commands"), arguments.command)(arguments)
        if arguments.json:
            print(json.dumps(result))
            return
        for name, value in result.items():
            print(f"{name.replace('_', ' ')}: {f'{value:.2f} nats' if name.endswith('loss') else value}")

    return run_command(run)
