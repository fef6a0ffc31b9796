"""One method's score on one split, as a line of JSON. `python -m reproduce.comparison.scores` measures some."""

import argparse
import dataclasses
import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bcde_tf import archives
from reproduce.comparison import baselines, ebieot, peers, regressors, sets
from reproduce.comparison.sets import LEVELS, PERCENTILES, Fitted, Percentiles, Split, Table
from reproduce.running import machine

FORMAT_VERSION = 2
FILE = "compare.jsonl"
DATA = "compare-data"
OURS = "cheap", "estimator"


def estimator(data: Split, seed: int, **options: Any) -> Fitted:
    import bcde_tf

    fitted = bcde_tf.DensityEstimator(**options, seed=seed, verbose=False).fit(*data)
    return Fitted(fitted.log_prob, lambda x: fitted.quantiles(x, LEVELS))


def estimator_on_table(data: Table, seed: int, **options: Any) -> Percentiles:
    from sklearn.model_selection import TimeSeriesSplit

    import bcde_tf

    cv = TimeSeriesSplit(4) if data.ordered else None
    fitted = bcde_tf.DensityEstimator(**options, cv=cv, seed=seed, verbose=False)
    fitted.fit(data.x, data.y, data.x_unlabeled, groups=data.groups)
    return lambda x: fitted.quantiles(x, PERCENTILES)


WIDE_METHODS: dict[str, Callable[[Split, int], Fitted]] = {
    "estimator": estimator,
    "cheap": functools.partial(estimator, effort=sets.LOW_EFFORT),
    "ridge": baselines.ridge,
    "mixture": baselines.mixture,
    "ebieot": ebieot.ebieot,
    "ngboost": peers.ngboost,
    "flow": peers.flow,
}
TABLE_METHODS: dict[str, Callable[[Table, int], Percentiles]] = {
    "estimator": estimator_on_table,
    "cheap": functools.partial(estimator_on_table, effort=sets.LOW_EFFORT),
    "ridge": regressors.ridge,
    "process": regressors.process,
    "forest": regressors.forest,
    "pls": regressors.pls,
    "ngboost": regressors.ngboost,
    "treeffuser": regressors.treeffuser,
}
METHODS = [*WIDE_METHODS | TABLE_METHODS]


@dataclasses.dataclass(frozen=True)
class Score:
    """A wide set has losses, in nats. A table has `crps` and `error` instead, which format 1 lacks.

    Attributes:
        pairs: As many as were asked for. A small table has fewer.
        coverage: The share of test values inside their 90% intervals.
        seconds: Processor time of the fit, with its search, over all threads.
        error: The root mean square of the median's error, in standard deviations, averaged over the targets.
    """

    method: str
    set: str
    pairs: int
    seed: int
    coverage: float
    seconds: float
    provenance: dict[str, Any]
    validation_loss: float | None = None
    test_loss: float | None = None
    crps: float | None = None
    error: float | None = None

    @property
    def key(self) -> tuple[str, str, int, int]:
        return self.method, self.set, self.pairs, self.seed

    def line(self) -> str:
        fields = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        return json.dumps({"format_version": FORMAT_VERSION, **fields}, allow_nan=False) + "\n"


def read(path: Path) -> list[Score]:
    """A fit that is there twice counts as it last finished."""
    scores = []
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else []:
        fields = json.loads(line)
        archives.check_version(path, fields.pop("format_version", None), FORMAT_VERSION)
        scores.append(Score(**fields))
    return sorted({score.key: score for score in scores}.values(), key=lambda score: score.key)


def measure(method: str, source: Path, pairs: int, seed: int) -> Score:
    wide = source.stem in sets.WIDE
    data: Any
    data, (x, y) = sets.split(source, pairs, seed) if wide else sets.split_table(source, pairs, seed)
    started = time.process_time()
    fitted: Any = (WIDE_METHODS[method] if wide else TABLE_METHODS[method])(data, seed)
    seconds = round(time.process_time() - started, 1)
    if wide:
        low, high = fitted.interval(x)
        found = {"validation_loss": -fitted.log_prob(*data.validation).mean()}
        found["test_loss"] = -fitted.log_prob(x, y).mean()
    else:
        percentiles = fitted(x)
        low, median, high = percentiles[[4, 49, 94]]
        found = {"crps": sets.crps(percentiles, y), "error": (np.sqrt(np.mean((median - y) ** 2, 0)) / y.std(0)).mean()}
    found["coverage"] = ((low <= y) & (y <= high)).mean()
    about = {"commit": machine.commit(), "device": machine.processor()}
    figures = {name: round(float(value), 5) for name, value in found.items()}
    return Score(method, source.stem, pairs, seed, seconds=seconds, provenance=about, **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fit one method to one split, and add its scores to a file.")
    parser.add_argument("file", type=Path)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("set", choices=sets.SETS)
    parser.add_argument("seed", type=int)
    parser.add_argument("pairs", type=int, nargs="+")
    arguments = parser.parse_args()
    if arguments.method in OURS:
        from bcde_tf.runtime import start_tensorflow

        start_tensorflow()
    source = arguments.file.with_name(DATA) / f"{arguments.set}.npz"
    for count in arguments.pairs:
        score = measure(arguments.method, source, count, arguments.seed)
        with arguments.file.open("a", encoding="utf-8") as file:
            file.write(score.line())
        result = f"test loss {score.test_loss:.2f}" if score.crps is None else f"CRPS {score.crps:.3f}"
        print(f"{score.method}, {score.set}, {count} pairs, split {score.seed}: {result}", flush=True)
