"""Rebuild `results/`, and the figures that the README and docs quote, from records alone and without TensorFlow."""

import argparse
import json
import shutil
import sys
from pathlib import Path

from bcde_tf import files
from bcde_tf.cli.errors import run_command
from reproduce.comparison import page as comparison
from reproduce.comparison import scores
from reproduce.measuring import benchmark, completions, estimator, interfaces, svhn_part
from reproduce.paper.cells import FIGURES, TABLES
from reproduce.reporting import claims, figures, gpu_check, page, tables
from reproduce.running.machine import CHECKOUT
from reproduce.running.records import PUBLISHED_RECIPES, Shelf


def publish(runs: Path, results: Path) -> None:
    """Copy new records, and the figures whose runs they are. A record that is published already stands."""
    copied = 0
    for recipe in PUBLISHED_RECIPES:
        source, present = Shelf(runs / recipe), {record.name for record in Shelf(results / recipe).records}
        for record in source.records:
            if record.recipe == recipe and not record.stand_in and record.name not in present:
                record.write(results / recipe)
                copied += 1
        published = Shelf(results / recipe)
        for name, cells in FIGURES.items():
            if (picture := source.folder / f"{name}.png").exists() and all(map(published.replicates, cells)):
                shutil.copy(picture, published.folder)
    scored = {score.key for score in scores.read(results / scores.FILE)}
    if new := [score for score in scores.read(runs / scores.FILE) if score.key not in scored]:
        every = sorted([*scores.read(results / scores.FILE), *new], key=lambda score: score.key)
        files.write_text(results / scores.FILE, "".join(score.line() for score in every))
        comparison.plot(every, results / "compare.png")
    print(f"Published {copied + len(new)} new records from {runs}.")


def report(checkout: Path) -> None:
    results = checkout / "results"
    shelves = [Shelf(results / recipe) for recipe in PUBLISHED_RECIPES]
    for shelf in shelves:
        if unfit := [record.name for record in shelf.records if record.stand_in or record.recipe != shelf.recipe]:
            raise ValueError(
                f"{unfit[0]} does not belong in {shelf.folder}: it is of another recipe or of stand-in data"
            )
        for name, table in TABLES.items():
            for stale in shelf.folder.glob(f"{name}.*"):
                stale.unlink()
            if tables.records_of(table, shelf):
                tables.write(name, shelf)
        if tables.records_of(TABLES["sweep"], shelf):
            figures.sweep(shelf).savefig(shelf.folder / "sweep.png", dpi=110)
    page.plot(shelves, results / "overview.png")
    compared = scores.read(results / scores.FILE)
    wide, narrow = comparison.losses(compared, comparison.MAIN), comparison.ratios(compared)
    _fill(checkout / "README.md", headline=page.headline(shelves), tables=narrow, wide=wide)
    _fill(results / "compare.md", tables=comparison.of_tables(compared), wide=comparison.of_wide_sets(compared))
    _fill(
        results / "README.md",
        tables="\n".join(page.sections(shelves)),
        agreement=claims.agreement(shelves[PUBLISHED_RECIPES.index("paper")]),
        gpu=gpu_check.as_markdown(results / gpu_check.FILE),
        claims=page.judged_claims(shelves),
        times=page.times(shelves),
        missing=page.missing(shelves),
    )
    _fill(
        checkout / "docs/performance.md",
        benchmark=benchmark.as_markdown(json.loads((results / "benchmark.json").read_bytes())),
        interfaces=interfaces.as_markdown(json.loads((results / interfaces.FILE).read_bytes())),
        estimator=estimator.as_markdown(json.loads((results / estimator.FILE).read_bytes())),
    )
    _fill(results / "README.md", completions=completions.as_markdown(completions.read(results / completions.FILE)))
    _fill(checkout / "docs/paper.md", svhn=svhn_part.as_markdown(json.loads((results / svhn_part.FILE).read_bytes())))


def _fill(path: Path, **blocks: str) -> None:
    """Replace what stands between each pair of a page's markers."""
    text = path.read_text(encoding="utf-8")
    for name, block in blocks.items():
        start, end = f"<!-- make report: {name} -->\n", "<!-- end -->"
        before, marker, rest = text.partition(start)
        if not marker or end not in rest:
            raise ValueError(f"{path} has lost its marker {start.strip()}")
        text = f"{before}{start}{block}{rest[rest.index(end) :]}"
    files.write_text(path, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--publish", type=files.as_path, metavar="RUNS", help="first copy finished records from this folder"
    )
    if runs := parser.parse_args().publish:
        publish(runs, CHECKOUT / "results")
    report(CHECKOUT)
    print("Rebuilt results/ from its records.")


if __name__ == "__main__":
    sys.exit(run_command(main))
