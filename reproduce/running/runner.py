"""Working out what a table or figure still needs, and training it."""

import dataclasses
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from bcde_tf.data.tasks import read_images
from reproduce.running import cost, launch, machine
from reproduce.running.records import Run, Shelf
from reproduce.running.train import is_stand_in

# Seconds a run takes for each second of its products at the best rate, and its fixed cost in TensorFlow imports.
SLOWDOWN = 2.0
IMPORTS_A_RUN = {False: 1.5, True: 4.0}


@dataclasses.dataclass(frozen=True)
class Resources:
    """Where to train, and where SVHN and CelebA are (None downloads them)."""

    data_dir: Path | None
    jobs: int = 1
    threads: int | None = None
    scheduler: str | None = None


def missing(runs: Iterable[Run], shelf: Shelf, with_models: Iterable[Run] = ()) -> list[Run]:
    """The runs to train: a replicate at a time, and within one the cheapest first."""
    recorded = {record.name for record in shelf.records}
    wanted = [run for run in runs if run.name not in recorded]
    wanted += [run for run in with_models if run.name not in recorded or not run.model_file.exists()]
    return sorted(dict.fromkeys(wanted), key=lambda run: (run.seed, cost.run_flops(run.settings)))


def check_data(runs: Iterable[Run], data_dir: Path | None) -> dict[str, str]:
    """Why a data set cannot be used, by source. This also downloads and decodes each once, before any run needs it."""
    problems = {}
    for source, recipe in sorted({(run.cell.source, run.recipe) for run in runs if run.cell.source != "mnist"}):
        try:
            is_stand_in(source, len(read_images(source, data_dir).images["train"]), recipe)
        except FileNotFoundError as error:
            problems[source] = f"{error}. DATA=folder looks elsewhere, and DOWNLOAD=1 uses tensorflow-datasets"
        except (ValueError, OSError) as error:
            problems[source] = str(error)
    return problems


def command(run: Run, data_dir: Path | None) -> str:
    words = [sys.executable, "-m", "reproduce.train", run.cell.name, "--recipe", run.recipe, "--seed", str(run.seed)]
    words += ["--runs", str(run.root)]
    if run.cell.source != "mnist" and data_dir:
        words += ["--data", str(data_dir)]
    return shlex.join(words)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def train_all(runs: Sequence[Run], resources: Resources, after_each: Callable[[], None]) -> list[Run]:
    """Announce the runs, train them, and return those that failed."""
    if resources.scheduler:
        outcomes = launch.on_cluster(runs, resources.data_dir, resources.scheduler, resources.threads)
    else:
        _announce(runs, launch.probe(), resources.jobs)
        threads = resources.threads or max(1, machine.cores() // resources.jobs)
        outcomes = launch.locally(runs, resources.data_dir, resources.jobs, threads)
    failed = []
    for done, (run, outcome) in enumerate(outcomes, 1):
        title = f"[{done}/{len(runs)}] {run.cell.name}, seed {run.seed}:"
        if isinstance(outcome, str):
            failed.append(run)
            print(title, "FAILED:", outcome, file=sys.stderr, flush=True)
            continue
        if not run.record_file.exists():
            outcome.write(run.root / run.recipe)
        after_each()
        print(title, f"test loss {outcome.test_loss:.2f} in {duration(outcome.provenance['seconds'])}", flush=True)
    return failed


def _announce(runs: Sequence[Run], speed: dict[str, float], jobs: int) -> None:
    print(f"To train, with recipe {runs[0].recipe}:")
    total = 0.0
    for run in runs:
        arithmetic = SLOWDOWN * cost.run_flops(run.settings) / speed["rate"]
        fixed = IMPORTS_A_RUN[run.settings["training"]["jit_compile"]] * speed["startup"]
        total += arithmetic / max(1, min(jobs, speed["gpus"])) + fixed / min(jobs, machine.cores())
        print(f"  {run.cell.name}, seed {run.seed}: {duration(arithmetic + fixed)}")
    where = "GPU, where steps this small may take several times longer" if speed["gpus"] else "CPU"
    print(f"Estimate for {len(runs)} runs: {duration(total)} on this machine's {where}.", flush=True)
