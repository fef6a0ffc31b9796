"""Rebuild `results/`, and the figures that the README and docs quote, from records alone and without TensorFlow."""

import argparse
import json
import re
import shutil
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from bcde_tf import files
from bcde_tf.cli.errors import run_command
from reproduce.comparison import page as comparison
from reproduce.comparison import scores
from reproduce.measuring import benchmark, tune
from reproduce.paper.cells import FIGURES, LABELS, TABLES
from reproduce.paper.recipes import RECIPES
from reproduce.reporting import claims, tables
from reproduce.running import cost
from reproduce.running.machine import CHECKOUT
from reproduce.running.records import Record, Shelf
from reproduce.running.runner import duration

PUBLISHED_RECIPES = ("paper", "fast")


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
    compared = scores.read(results / scores.FILE)
    _fill(checkout / "README.md", headline=_headline(shelves), compare=comparison.losses(compared, comparison.MAIN))
    _fill(results / "compare.md", compare=comparison.as_markdown(compared))
    _fill(
        results / "README.md",
        tables="\n".join(_sections(shelves)),
        agreement=claims.agreement(shelves[PUBLISHED_RECIPES.index("paper")]),
        claims=_claims(shelves),
        missing=_missing(shelves),
    )
    _fill(
        checkout / "docs/performance.md",
        benchmark=benchmark.as_markdown(json.loads((results / "benchmark.json").read_bytes())),
        tuning=tune.as_markdown(results / "tuning.jsonl"),
    )


def _fill(page: Path, **blocks: str) -> None:
    """Replace what stands between each pair of a page's markers."""
    text = page.read_text(encoding="utf-8")
    for name, block in blocks.items():
        start, end = f"<!-- make report: {name} -->\n", "<!-- end -->"
        before, marker, rest = text.partition(start)
        if not marker or end not in rest:
            raise ValueError(f"{page} has lost its marker {start.strip()}")
        text = f"{before}{start}{block}{rest[rest.index(end) :]}"
    files.write_text(page, text)


def _headline(shelves: list[Shelf]) -> str:
    table = TABLES["table2"]
    found = [tables.scores(table, shelf) for shelf in shelves]
    lines = [["", "The paper's figure", *(f"Ours, recipe `{shelf.recipe}`" for shelf in shelves)]]
    for row, label in table.rows.items():
        if published := table.published.get((row, "5000")):
            lines.append([label, published.replace("±", " ± "), *(str(f[row, "5000"] or "not run") for f in found)])
    return tables.markdown_grid(lines)


def _sections(shelves: list[Shelf]) -> Iterator[str]:
    for table in TABLES.values():
        for shelf in shelves:
            if records := tables.records_of(table, shelf):
                heading = f"### {table.title} (`{shelf.recipe}`)"
                yield f"{heading}\n\n{tables.as_markdown(table, shelf)}\n{_hardware(records)}\n"
    for name in FIGURES:
        for shelf in shelves:
            if (shelf.folder / f"{name}.png").exists():
                yield f"### Figure {name[-1]} (`{shelf.recipe}`)\n\n![Figure {name[-1]}]({shelf.recipe}/{name}.png)\n"


def _hardware(records: list[Record]) -> str:
    times: dict[str, dict[str, list[float]]] = {}
    for record in records:
        about = record.provenance
        device = re.sub(r"[^\w .,()@-]", " ", about["device"])
        by_method = times.setdefault(f"{device}, threads: {about['threads']}", {})
        by_method.setdefault(LABELS[record.settings["method"]], []).append(about["seconds"])
    lines = []
    for machine, by_method in times.items():
        spans = "; ".join(f"{method} {_span(seconds)}" for method, seconds in by_method.items())
        lines.append(f"Time of a run ({machine}): {spans}.")
    return "\n".join(lines)


def _span(seconds: list[float]) -> str:
    shortest, longest = duration(min(seconds)), duration(max(seconds))
    return shortest if shortest == longest else f"{shortest} to {longest}"


def _claims(shelves: list[Shelf]) -> str:
    verdicts = {shelf.recipe: claims.judge(shelf) for shelf in shelves}
    lines = []
    for claim in verdicts[shelves[0].recipe]:
        found = [f"\n  - Recipe `{recipe}`: {of[claim]}" for recipe, of in verdicts.items() if of[claim]]
        lines.append(f"- **{claim}.**{''.join(found) or ' Not tested: its cells have not been run.'}\n")
    return "".join(lines)


def _missing(shelves: list[Shelf]) -> str:
    records = [record for shelf in shelves for record in shelf.records if record.provenance["device"].startswith("CPU")]
    rates = [r.provenance["seconds"] * r.provenance["threads"] / cost.run_flops(r.settings) for r in records]
    lines = [["Command", "Cells not run", "Core-hours for one replicate of them"]]
    for name, table in TABLES.items():
        for shelf in shelves:
            if absent := [cell for cell in table.cells.values() if not shelf.replicates(cell)]:
                flops = sum(cost.run_flops(RECIPES[shelf.recipe](cell)) for cell in absent)
                hours = f"{flops * statistics.median(rates) / 3600:,.1f}" if rates else "unknown"
                lines.append([f"`make {name} RECIPE={shelf.recipe}`", f"{len(absent)} of {len(table.cells)}", hours])
    return tables.markdown_grid(lines)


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
