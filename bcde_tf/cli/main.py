"""The arguments of `bcde`. Nothing heavy is imported until they are parsed."""

import argparse
import importlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bcde_tf import __version__, devices
from bcde_tf.cli.errors import run_command
from bcde_tf.files import as_path
from bcde_tf.methods import METHODS

LIKELIHOODS = ("bernoulli", "gaussian", "discretized_logistic", "counts", "categorical", "coarse_to_fine")
KINDS = (
    "real, positive, LOW..HIGH, whole, count, category or date; "
    "or how cells are written: decimal-point, decimal-comma, day-first or month-first"
)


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
    demo.add_argument("--out", type=as_path, default=Path("runs/demo"), help="the runs' folder (default %(default)s)")
    demo.add_argument("--steps", type=int, default=1600, help="of hybrid training (default %(default)s)")

    train = command("train", "Train a model, or resume its training.")
    _add_data(train)
    train.add_argument("--out", type=as_path, default=Path("runs/train"), help="the run's folder (default %(default)s)")
    train.add_argument(
        "--method",
        choices=["auto", *METHODS],
        help="by default auto for a table, one that suits a folder of photos, and otherwise hybrid",
    )
    train.add_argument("--effort", type=float, metavar="X", help="of auto: more trains more and longer (default 1)")
    train.add_argument("--keep-wild", action="store_true", help="train on values that are far from all others too")
    group = train.add_argument_group(
        "tables", "Blank cells are welcome. The first three flags may be given several times."
    )
    group.add_argument("--target", action="append", default=[], metavar="A,B", help="the columns to predict")
    group.add_argument("--ignore", action="append", default=[], metavar="A,B", help="columns to leave out")
    group.add_argument("--kind", action="append", default=[], metavar="NAME=KIND", help=KINDS)
    group.add_argument("--group", metavar="COLUMN", help="names each row's subject: judge on new subjects")
    group.add_argument("--time", metavar="COLUMN", help="holds each row's time: judge on later times")
    group.add_argument("--weight", metavar="COLUMN", help="says how much each row counts")
    group = train.add_argument_group("model", "By default the paper's sizes, and likelihoods that suit the values.")
    for name in ("hidden-size", "latent-size"):
        group.add_argument(f"--{name}", type=int, metavar="N")
    for name in ("x-likelihood", "y-likelihood"):
        group.add_argument(f"--{name}", choices=LIKELIHOODS)
    group.add_argument("--no-standardize", action="store_true", help="leave real-valued columns as they are")
    group = train.add_argument_group("training", "Without --epochs, the length and the schedule are automatic.")
    for name in ("epochs", "pretrain-epochs", "batch-size", "patience"):
        group.add_argument(f"--{name}", type=int, metavar="N")
    for name in ("learning-rate", "tie-strength", "alpha", "pair-weight"):
        group.add_argument(f"--{name}", type=float, metavar="X")
    group.add_argument("--no-xla", action="store_true", help="start sooner, and step more slowly")

    predict = command("predict", "Predict the targets of a table's rows or of an .npz file's x, or complete images.")
    evaluate = command("evaluate", "Report -ln p(y | x) on a table, a task's test pairs, or an .npz file's x and y.")
    sample = command("sample", "Draw y for a table's rows, a task's test x, or an .npz file's x.")
    fill = command("fill", "Fill in a table's blank targets, given x and the targets that each row has.")
    for sub in (train, predict, evaluate, sample, fill):
        sub.add_argument("--encoding", metavar="NAME", help="of a CSV or TSV file, such as cp1252 (default utf-8)")
    for sub in (predict, evaluate, sample, fill):
        sub.add_argument("model", type=as_path, help="a .keras file")
    predict.add_argument("data", type=_expanded, help="a table, an .npz file, an image or a folder of images")
    predict.add_argument("--out", type=as_path, help="by default predictions.csv, predictions.npz or completions/")
    predict.add_argument(
        "--above", action="append", default=[], metavar="NAME=VALUE", help="add the probability of exceeding a limit"
    )
    fill.add_argument("data", type=_expanded, help="a table")
    fill.add_argument("--out", type=as_path, help="by default filled.csv")
    for sub in (predict, fill):
        sub.add_argument("--quantiles", type=levels, default=[0.05, 0.95], metavar="Q,Q", help="default 0.05,0.95")
    for sub in (evaluate, sample):
        _add_data(sub)
    evaluate.add_argument("--importance-samples", type=int, metavar="K", help="default 100, or 1000 for an auto model")
    evaluate.add_argument(
        "--plot",
        type=as_path,
        nargs="?",
        const=Path("calibration.png"),
        metavar="PNG",
        help="draw a table's calibration",
    )
    sample.add_argument("--samples", type=int, default=3, metavar="N", help="for each x (default %(default)s)")
    sample.add_argument(
        "--out", type=as_path, help="a table (samples.csv), an .npz file (samples.npz) or a .png picture"
    )
    sample.add_argument("--decoder-mean", action="store_true", help="draw only z, and give the decoder's mean")
    return parser


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=_expanded,
        help="a table (CSV, TSV, Parquet, xlsx), an .npz file, a folder of images, mnist, svhn, celeba "
        "or a tensorflow-datasets name",
    )
    group = parser.add_argument_group("image tasks", "A model remembers these.")
    group.add_argument(
        "--task",
        choices=("q1", "q2", "q3", "td", "centre"),
        help="x is 1, 2 or 3 quadrants, the top half, or all but the centre",
    )
    group.add_argument("--mask", type=as_path, metavar="FILE", help="in place of --task: a picture that is white on x")
    group.add_argument("--n-labeled", type=int, metavar="N", help="images that stay paired (default all)")
    group.add_argument("--size", type=size, metavar="N", help="resize every image to N x N, or to HEIGHTxWIDTH")
    group.add_argument(
        "--crop", type=int, nargs="?", const=True, metavar="N", help="first keep the centre, or its N x N pixels"
    )
    group.add_argument(
        "--architecture", choices=("coarse_to_fine", "mlp", "conv"), help="by default the first for a folder"
    )
    group.add_argument("--shift", choices=("none", "sensitive", "invariant"))
    group.add_argument("--binarize", action="store_true", help="turn grey levels into 0 and 1")
    group.add_argument("--data-dir", type=as_path, help="a folder with the data set's files, in place of a download")


def _expanded(text: str) -> str:
    return str(as_path(text)) if text.startswith("~") else text


def size(text: str) -> int | list[int]:
    return [int(side) for side in text.split("x")] if "x" in text else int(text)


def levels(text: str) -> list[float]:
    return [float(word) for word in text.split(",") if word]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)

    def run() -> None:
        result = importlib.import_module(f"bcde_tf.cli.{arguments.command}").run(arguments)
        # Those that train have said it before they began.
        if arguments.command not in ("train", "demo"):
            devices.announce()
        if arguments.json:
            print(json.dumps(result, allow_nan=False))
            return
        targets = result.pop("targets", {})
        for name, value in result.items():
            print(f"{name.replace('_', ' ')}: {f'{value:.2f} nats' if name.endswith('loss') else value}")
        for name, of in targets.items():
            print(f"{name}: error {of['error']:.4g}, coverage at 90% {of['coverage']:.1%}, {of['rows']:,} rows")

    return run_command(run)
