"""Working out what a table or figure still needs, and training it."""

import dataclasses
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from bcde_tf.data.images.tasks import read_images
from reproduce.paper.cells import BCDE_METHODS
from reproduce.running import cost, launch, machine
from reproduce.running.records import PUBLISHED_RECIPES, Run, Shelf
from reproduce.running.train import is_stand_in

CHEAPER = {"paper": ("fast", "quick"), "fast": ("quick",)}
MAX_LISTED = 12


@dataclasses.dataclass(frozen=True)
class Resources:
    """Where to train, and where SVHN and CelebA are (None downloads them)."""

    data_dir: Path | None
    jobs: int = 1
    threads: int | None = None
    scheduler: str | None = None


def missing(runs: Sequence[Run], shelf: Shelf, with_models: Iterable[Run] = ()) -> list[Run]:
    """The runs to train, a replicate at a time.

    Within one, the paper's methods come before its baselines, the fewest pairs first, and then the cheapest run.
    """
    recorded = {record.name for record in shelf.records}
    wanted = [run for run in runs if run.name not in recorded]
    wanted += [run for run in with_models if run.name not in recorded or not run.model_file.exists()]

    def place(run: Run) -> tuple[float, ...]:
        return run.seed, run.cell.method not in BCDE_METHODS, run.cell.n_labeled, cost.run_flops(run.settings)

    return sorted(dict.fromkeys(wanted), key=place)


def check_data(runs: Iterable[Run], data_dir: Path | None) -> dict[str, str]:
    """Why a data set cannot be used, by source. This also downloads and decodes each once, before any run needs it."""
    problems = {}
    for source, recipe in sorted({(run.cell.source, run.recipe) for run in runs if run.cell.source != "mnist"}):
        try:
            is_stand_in(source, len(read_images(source, data_dir).images["train"]), recipe == "smoke")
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
    """Train the runs, and return those that failed."""
    if resources.scheduler:
        print("The workers' logs show each run's progress. A line follows here as each one ends.", flush=True)
        outcomes = launch.on_cluster(runs, resources.data_dir, resources.scheduler, resources.threads)
    else:
        launch.check_start()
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


def plan(runs: Sequence[Run]) -> str:
    lines = [f"To train, with recipe {runs[0].recipe}:"]
    for run in runs[:MAX_LISTED]:
        lines.append(f"  {run.cell.name}, seed {run.seed}: {duration(cost.core_seconds(run.settings))}")
    if len(runs) > MAX_LISTED:
        lines.append(f"  and {len(runs) - MAX_LISTED} more, which DRY_RUN=1 lists")
    return "\n".join([*lines, estimate(runs)])


def estimate(runs: Sequence[Run]) -> str:
    """What the runs will cost, and what they would under a cheaper recipe."""

    def total(recipe: str) -> str:
        return duration(sum(cost.core_seconds(dataclasses.replace(run, recipe=recipe).settings) for run in runs))

    recipe = runs[0].recipe
    lines = [f"Estimate for {len(runs)} runs: {total(recipe)} of one CPU core, at the published runs' pace."]
    lines += [f"With RECIPE={cheaper} they would take {total(cheaper)}." for cheaper in CHEAPER.get(recipe, ())]
    if recipe in PUBLISHED_RECIPES:
        lines.append(
            "The published tables are in results/README.md. REUSE=1 counts their runs, and trains only the rest."
        )
    return "\n".join(lines)
