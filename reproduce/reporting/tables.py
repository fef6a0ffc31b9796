"""From records to tables: means and standard errors beside the paper's figures."""

import csv
import dataclasses
import io
import math
import statistics
from collections.abc import Sequence
from typing import Self

from bcde_tf import files
from reproduce.markdown import markdown_grid
from reproduce.paper.cells import DELTA, TABLES, Table
from reproduce.running.records import Record, Shelf


@dataclasses.dataclass(frozen=True)
class Score:
    """A mean over replicates. One replicate has no standard error."""

    mean: float
    standard_error: float | None
    replicates: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Self | None:
        if not values:
            return None
        error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
        return cls(statistics.fmean(values), error, len(values))

    def __sub__(self, other: "Score") -> "Score":
        """The difference of independent means."""
        a, b = self.standard_error, other.standard_error
        error = None if a is None or b is None else math.hypot(a, b)
        return Score(self.mean - other.mean, error, min(self.replicates, other.replicates))

    def __str__(self) -> str:
        error = "" if self.standard_error is None else f" ± {self.standard_error:.2f}"
        return f"{self.mean:.2f}{error} (n={self.replicates})"


def scores(table: Table, shelf: Shelf) -> dict[tuple[str, str], Score | None]:
    found = {
        key: Score.of([getattr(r, table.metric) for r in shelf.replicates(cell)]) for key, cell in table.cells.items()
    }
    if DELTA in table.columns:
        for row in table.rows:
            before, after = (found[row, column] for column in list(table.columns)[:2])
            found[row, DELTA] = after - before if before and after else None
    return found


def records_of(table: Table, shelf: Shelf) -> list[Record]:
    return [record for cell in table.cells.values() for record in shelf.replicates(cell)]


def caption(table: Table, shelf: Shelf) -> str:
    loss = table.metric.replace("_", " ").capitalize()
    parts = [f"Recipe {shelf.recipe}. {loss} in nats, lower is better: mean ± standard error (n replicates)."]
    if shelf.recipe == "best":
        parts.append("The model is ours, and not the paper's: its likelihood goes from coarse to fine.")
    if shelf.recipe == "smoke":
        parts.append("SMOKE TEST: these numbers mean nothing.")
    if any(record.stand_in for record in records_of(table, shelf)):
        parts.append("STAND-IN DATA: the files were not the real data set.")
    if outdated := sum(map(shelf.outdated, table.cells.values())):
        parts.append(f"Records left out for having other settings: {outdated}.")
    return " ".join(parts)


def grid(table: Table, shelf: Shelf) -> list[list[str]]:
    """The table's text: a heading row, then ours and, below it, the paper's for each method."""
    found = scores(table, shelf)
    lines = [["", *table.columns.values()]]
    for row, label in table.rows.items():
        lines.append([label, *(str(found[row, column] or "not run") for column in table.columns)])
        published = [table.published.get((row, column), "").replace("±", " ± ") for column in table.columns]
        if any(published):
            lines.append([f"{label}, paper's figure", *published])
    return lines


def as_markdown(table: Table, shelf: Shelf) -> str:
    return f"{caption(table, shelf)}\n\n{markdown_grid(grid(table, shelf))}"


def as_csv(table: Table, shelf: Shelf) -> str:
    found, text = scores(table, shelf), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["method", "column", "mean", "standard_error", "replicates", "paper"])
    for key in ((row, column) for row in table.rows for column in table.columns):
        score = found[key]
        figures = [None, None] if score is None else [score.mean, score.standard_error]
        ours = ["" if figure is None else f"{figure:.4f}" for figure in figures]
        writer.writerow([*key, *ours, score.replicates if score else 0, table.published.get(key, "").split("±")[0]])
    return text.getvalue()


def as_latex(table: Table, shelf: Shelf) -> str:
    heading, *rows = (" & ".join(line) + r" \\" for line in grid(table, shelf))
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\begin{{tabular}}{{l{'c' * len(table.columns)}}}",
        *(r"\hline", heading, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        rf"\caption{{{table.title.split(': ', 1)[1]}. {caption(table, shelf)}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines).translate(str.maketrans({"±": r"$\pm$", "Δ": r"$\Delta$", "λ": r"$\lambda$"})) + "\n"


def write(name: str, shelf: Shelf) -> None:
    table = TABLES[name]
    files.write_text(shelf.folder / f"{name}.md", f"# {table.title}\n\n{as_markdown(table, shelf)}")
    files.write_text(shelf.folder / f"{name}.csv", as_csv(table, shelf))
    files.write_text(shelf.folder / f"{name}.tex", as_latex(table, shelf))
