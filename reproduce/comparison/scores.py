"""One method's score on one split, as a line of JSON. `python -m reproduce.comparison.scores` measures some."""

import argparse
import dataclasses
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bcde_tf import files
from reproduce.comparison import baselines, peers
from reproduce.comparison.sets import LEVELS, SETS, Fitted, Split, split
from reproduce.running import machine

FORMAT_VERSION = 1
FILE = "compare.jsonl"


def estimator(data: Split, seed: int) -> Fitted:
    import bcde_tf

    fitted = bcde_tf.DensityEstimator(seed=seed, verbose=False).fit(*data)
    return Fitted(fitted.log_prob, lambda x: fitted.quantiles(x, LEVELS, 400))


METHODS: dict[str, Callable[[Split, int], Fitted]] = {
    "estimator": estimator,
    "ridge": baselines.ridge,
    "mixture": baselines.mixture,
    "ngboost": peers.ngboost,
    "flow": peers.flow,
}


@dataclasses.dataclass(frozen=True)
class Score:
    """Losses are in nats.

    Attributes:
        coverage: The share of test values inside their 90% intervals.
        seconds: Processor time of the fit, with its search, over all threads.
    """

    method: str
    set: str
    pairs: int
    seed: int
    validation_loss: float
    test_loss: float
    coverage: float
    seconds: float
    provenance: dict[str, Any]

    @property
    def key(self) -> tuple[str, str, int, int]:
        return self.method, self.set, self.pairs, self.seed

    def line(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}, allow_nan=False) + "\n"


def read(path: Path) -> list[Score]:
    """A fit that is there twice counts as it last finished."""
    scores = []
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else []:
        fields = json.loads(line)
        files.check_version(path, fields.pop("format_version", None), FORMAT_VERSION)
        scores.append(Score(**fields))
    return sorted({score.key: score for score in scores}.values(), key=lambda score: score.key)


def measure(method: str, name: str, pairs: int, seed: int) -> Score:
    (data, (x, y)), started = split(name, pairs, seed), time.process_time()
    fitted = METHODS[method](data, seed)
    seconds, (low, high) = time.process_time() - started, fitted.interval(x)
    validation_loss, test_loss = (round(-float(fitted.log_prob(*rows).mean()), 4) for rows in (data.validation, (x, y)))
    coverage = round(float(((low <= y) & (y <= high)).mean()), 4)
    about = {"commit": machine.commit(), "device": machine.processor()}
    return Score(method, name, pairs, seed, validation_loss, test_loss, coverage, round(seconds, 1), about)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fit one method to one split, and add its scores to a file.")
    parser.add_argument("file", type=Path)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("seed", type=int)
    parser.add_argument("pairs", type=int, nargs="+")
    arguments = parser.parse_args()
    if arguments.method == "estimator":
        from bcde_tf.runtime import start_tensorflow

        start_tensorflow()
    for count in arguments.pairs:
        score = measure(arguments.method, arguments.set, count, arguments.seed)
        with arguments.file.open("a", encoding="utf-8") as file:
            file.write(score.line())
        print(
            f"{score.method}, {score.set}, {count} pairs, split {score.seed}: test loss {score.test_loss:.2f}",
            flush=True,
        )
