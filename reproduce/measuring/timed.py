"""One timed fit and prediction, of our estimator or of a peer, printed as JSON."""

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
from reproduce.comparison import regressors
from reproduce.comparison.sets import LOW_EFFORT, PERCENTILES, Percentiles, Table, crps

PAIRS, ROWS, SCORED_ROWS = 200, 10_000, 500
EFFORTS = {"ours": 1.0, "ours_low_effort": LOW_EFFORT}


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


def measure(method: str, case: str, path: str) -> dict[str, float]:
    """Seconds to fit and to predict, and the CRPS on rows that it did not see. Ours is saved at `path`."""
    x, y = digits() if case == "wide" else table(1797)
    new = x[-SCORED_ROWS:].sample(ROWS, replace=True, random_state=0)
    found = {}
    if method in EFFORTS:
        start_tensorflow()
        estimator = bcde_tf.DensityEstimator(effort=EFFORTS[method], verbose=False)
        unpaired = x[PAIRS:800], y[800:1200] if case == "wide" else None
        found["fit"] = seconds(lambda: estimator.fit(x[:PAIRS], y[:PAIRS], *unpaired))
        found["predict"] = seconds(lambda: estimator.summary(new))
        estimator.save(path)
        percentiles = estimator.quantiles(x[-SCORED_ROWS:], PERCENTILES)
    else:
        fitted: list[Percentiles] = []
        pairs = Table(x[:PAIRS].to_numpy(), y[:PAIRS].to_numpy(), x[PAIRS:800].to_numpy())
        found["fit"] = seconds(lambda: fitted.append(getattr(regressors, method)(pairs, 0)))
        found["predict"] = seconds(lambda: fitted[0](new.to_numpy()))
        percentiles = fitted[0](x[-SCORED_ROWS:].to_numpy())
    return found | {"crps": round(crps(percentiles, y[-SCORED_ROWS:].to_numpy()), 4)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(*sys.argv[1:])))
