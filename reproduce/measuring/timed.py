"""One timed fit and prediction, printed as JSON. It uses only names that every release of the estimator has."""

import json
import resource
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

import bcde_tf
from bcde_tf.runtime import start_tensorflow

ROWS = 10_000


def table(rows: int, columns: int = 10, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Friedman's first function, with skewed noise."""
    x, mean = datasets.make_friedman1(rows, columns, random_state=seed)
    noise = np.random.default_rng(seed).gamma(2, 0.3 + x[:, 0])
    return pd.DataFrame(x).add_prefix("x"), pd.DataFrame({"y": mean + noise})


def digits() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two halves of scikit-learn's digits, spread over their unit cells."""
    generator = np.random.default_rng(0)
    pixels = pd.DataFrame(generator.permutation(datasets.load_digits().data) + generator.uniform(-0.5, 0.5, (1797, 64)))
    return pixels.iloc[:, :32].add_prefix("x"), pixels.iloc[:, 32:].add_prefix("y")


def seconds(work: Callable[[], Any]) -> float:
    """Processor time, over all threads."""
    started = time.process_time()
    work()
    return round(time.process_time() - started, 2)


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(case: str, effort: float, path: str) -> dict[str, float]:
    start_tensorflow()
    x, y = digits() if case == "wide" else table(1200)
    estimator = bcde_tf.DensityEstimator(effort=effort, verbose=False)
    found = {"fit": seconds(lambda: estimator.fit(x[:200], y[:200], x[200:800], y[800:] if case == "wide" else None))}
    estimator.save(path)
    found["summary"] = seconds(lambda: estimator.summary(x.sample(ROWS, replace=True, random_state=0)))
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(sys.argv[1], float(sys.argv[2]), sys.argv[3])))
