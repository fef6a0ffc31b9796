"""Make the paper's tables and figures, training what is missing. The Makefile's targets call this."""

import argparse
import sys
from pathlib import Path

from bcde_tf import checks, files
from bcde_tf.cli.errors import run_command
from reproduce.paper.cells import FIGURES, TABLES, Cell
from reproduce.paper.recipes import RECIPES, has_settings
from reproduce.reporting import tables
from reproduce.running import runner
from reproduce.running.records import Run, Shelf

GROUPS = {"tables": [name for name in TABLES if name.startswith("table")], "figures": list(FIGURES)}


def parse() -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.replace(",", " ").split()

    def numbers(text: str) -> list[int]:
        return [int(word) for word in words(text)]

    parser = argparse.ArgumentParser(prog="python -m reproduce", description=__doc__)
    parser.add_argument("target", choices=[*TABLES, *FIGURES, *GROUPS])
    parser.add_argument("--recipe", choices=RECIPES, default="paper")
    parser.add_argument("--replicates", type=int, default=3)
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"))
    parser.add_argument("--method", type=words, help="train only these methods")
    parser.add_argument("--n-labeled", type=numbers, help="train only these numbers of pairs")
    parser.add_argument("--seed", type=numbers, help="train these seeds, in place of 0 to replicates - 1")
    parser.add_argument("--data", type=files.as_path, default=Path("data"), help="the folder with SVHN and CelebA")
    parser.add_argument("--download", action="store_true", help="get them through tensorflow-datasets instead")
    parser.add_argument("--reuse", action="store_true", help="count the published records too")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--threads", type=int, help="for each run")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--dry-run", action="store_true", help="print one command for each missing run")
    arguments = parser.parse_args()
    checks.integer("REPLICATES", arguments.replicates, 1, 1000)
    checks.integer("JOBS", arguments.jobs, 1, 1000)
    if arguments.threads is not None:
        checks.integer("THREADS", arguments.threads, 1, 1000)
    arguments.seed = [checks.random_seed(seed) for seed in arguments.seed or range(arguments.replicates)]
    return arguments


def select(cells: list[Cell], arguments: argparse.Namespace) -> list[Cell]:
    for field in ("method", "n_labeled"):
        present, wanted = {getattr(cell, field) for cell in cells}, getattr(arguments, field)
        if unknown := set(wanted or []) - present:
            choices = ", ".join(map(str, sorted(present)))
            raise ValueError(f"{arguments.target} has no {field.upper()}={min(unknown)}; it has {choices}")
        cells = [cell for cell in cells if not wanted or getattr(cell, field) in wanted]
    return cells


def main() -> int:
    arguments = parse()
    names = GROUPS.get(arguments.target, [arguments.target])
    root, recipe = arguments.runs.resolve(), arguments.recipe
    folder, data_dir = root / recipe, None if arguments.download else arguments.data.resolve()
    table_names, figure_names = ([name for name in names if name in kind] for kind in (TABLES, FIGURES))
    if arguments.target in GROUPS:
        table_names = [
            name for name in table_names if all(has_settings(recipe, c) for c in TABLES[name].cells.values())
        ]
        figure_names = [name for name in figure_names if all(has_settings(recipe, c) for c in FIGURES[name])]
    cells = [cell for name in table_names for cell in TABLES[name].cells.values()]
    cells = select(cells + [cell for name in figure_names for cell in FIGURES[name]], arguments)
    seeds = arguments.seed[:1] if figure_names else arguments.seed
    runs = [Run(root, recipe, cell, seed) for cell in cells for seed in seeds]
    shown = [run for run in runs if figure_names and run.cell not in FIGURES["figure4"]]

    todo = runner.missing(runs, Shelf(folder, arguments.reuse), with_models=shown)
    problems = runner.check_data([*todo, *shown], data_dir)
    for problem in problems.values():
        print(f"error: {problem}", file=sys.stderr)
    todo = [run for run in todo if run.cell.source not in problems]
    if arguments.dry_run:
        if todo:
            print(runner.estimate(todo), file=sys.stderr)
        print("".join(f"{runner.command(run, data_dir)}\n" for run in todo), end="")
        return int(bool(problems))
    if all(cell.source in problems for cell in cells):
        return 1

    def write_tables() -> None:
        shelf = Shelf(folder, arguments.reuse)
        for name in table_names:
            tables.write(name, shelf)

    if todo:
        print(runner.plan(todo), flush=True)
    write_tables()
    resources = runner.Resources(data_dir, arguments.jobs, arguments.threads, arguments.scheduler)
    failed = runner.train_all(todo, resources, write_tables) if todo else []
    for name in table_names:
        print(f"\n{(folder / f'{name}.md').read_text(encoding='utf-8')}\nWrote {folder / name}.{{md,csv,tex}}")
    if figure_names or arguments.target == "sweep":
        from reproduce.reporting import figures

        for name in figure_names or ["sweep"]:
            own = [run for run in runs if run.cell in FIGURES.get(name, [])]
            if name == "sweep" or (own and own[0].cell.source not in problems and not set(own) & set(failed)):
                print("Wrote", figures.draw(name, own, Shelf(folder, arguments.reuse), data_dir))
    if failed:
        print(f"error: {len(failed)} of {len(todo)} runs failed; the same command tries them again", file=sys.stderr)
    return int(bool(failed or problems))


if __name__ == "__main__":
    sys.exit(run_command(main))
