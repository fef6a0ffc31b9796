"""The paper's claims, each judged on the records of one recipe."""

import math
import statistics
from collections.abc import Iterable, Iterator

from reproduce.markdown import markdown_grid
from reproduce.paper.cells import DELTA, LABELS, TABLES, TIE_STRENGTH
from reproduce.reporting.tables import Score, scores
from reproduce.running.records import Shelf

QUADRANT_TABLES = ("table2", "table3", "table4")
TOLERANCE = 0.3
"""Nats by which a cell at the paper's protocol may differ from the paper's figure."""
Comparison = tuple[str, str, str, str]
"""(table, column, the method that should have the lower loss, the other method)"""


def _ordered(better: Iterable[str], worse: Iterable[str], tables: Iterable[str], *columns: str) -> list[Comparison]:
    return [(table, column, a, b) for table in tables for column in columns for a in better for b in worse]


ORDERINGS = {
    "With few pairs, hybrid training beats pre-training": _ordered(
        ["hybrid"], ["pretrained"], QUADRANT_TABLES, "10000", "5000"
    ),
    "With few pairs, pre-training beats conditional training": _ordered(
        ["pretrained"], ["conditional"], QUADRANT_TABLES, "10000", "5000"
    ),
    "With 5,000 pairs, factored inference is best": _ordered(
        ["hybrid_factored"], ["hybrid", "pretrained", "conditional"], QUADRANT_TABLES, "5000"
    ),
    "Hybrid training loses less under shift": _ordered(
        ["hybrid", "hybrid_factored"], ["conditional"], ["table7", "table8"], DELTA
    ),
}


def judge(shelf: Shelf) -> dict[str, str]:
    """A verdict with its evidence for each claim that the records bear on."""
    verdicts = {claim: _ordering(comparisons, shelf) for claim, comparisons in ORDERINGS.items()}
    verdicts["Conditional training overfits"] = _overfitting(shelf)
    return verdicts | {f"No tie strength of the search beats λ = {TIE_STRENGTH:g}": _tie_strength(shelf)}


def agreement(shelf: Shelf) -> str:
    """Each cell that was run, against the paper's figure. A cell that two tables share stands under the later one."""
    lines = {}
    for name, table in TABLES.items():
        for (row, column), score in scores(table, shelf).items():
            published = table.published.get((row, column))
            if score and published and name.startswith("table") and column != DELTA:
                gap = score.mean - float(published.split("±")[0])
                cell, label = table.cells[row, column], f"{_place(name, column)}, {table.rows[row]}"
                within = "yes" if abs(gap) <= TOLERANCE else "no"
                lines[cell] = [label, str(score), published.replace("±", " ± "), f"{gap:+z.2f}", within]
    heading = ["Cell", "Ours", "The paper's figure", "Difference", f"Within {TOLERANCE} nats"]
    return markdown_grid([heading, *lines.values()])


def _place(name: str, column: str) -> str:
    return f"Table {name[-1]}, {TABLES[name].columns[column]}"


def _verdict(held: int, tested: int) -> str:
    return "Borne out" if held == tested else "Partly borne out" if held else "Not borne out"


def _ordering(comparisons: list[Comparison], shelf: Shelf) -> str:
    def margins() -> Iterator[tuple[str, Score]]:
        for name, column, better, worse in comparisons:
            found = scores(TABLES[name], shelf)
            if (a := found[better, column]) and (b := found[worse, column]):
                yield f"{_place(name, column)}, {LABELS[worse]} minus {LABELS[better]}", b - a

    found = dict(margins())
    if not found:
        return ""
    sides = {where: _side(margin) for where, margin in found.items()}
    counts = {side: list(sides.values()).count(side) for side in ("for", "against", "unresolved")}
    verdict = _verdict(counts["for"], len(found)) if counts["unresolved"] < len(found) else "Unresolved"
    if counts["for"] == len(found) < len(comparisons):
        verdict = "Borne out where tested"
    evidence = "".join(f"\n    - {where}: {margin}, {sides[where]}" for where, margin in found.items())
    tally = ", ".join(f"{count} {side}" for side, count in counts.items())
    return f"{verdict}. Comparisons run: {len(found)} of {len(comparisons)}; {tally}.{evidence}"


def _side(margin: Score) -> str:
    """A difference within two standard errors, or without one, decides nothing."""
    if margin.standard_error is None or abs(margin.mean) <= 2 * margin.standard_error:
        return "unresolved"
    return "for" if margin.mean > 0 else "against"


def _overfitting(shelf: Shelf) -> str:
    """How far the validation loss ends above its minimum. A run that overfits ends well above it."""
    rises = {}
    for method in ("conditional", "hybrid", "hybrid_factored"):
        records = [r for name in QUADRANT_TABLES for r in shelf.replicates(TABLES[name].cells[method, "5000"])]
        curves = [[loss for _, loss in record.curves["validation"]] for record in records]
        if curves := [curve for curve in curves if len(curve) > 1]:
            rises[method] = [curve[-1] - min(curve) for curve in curves]
    if "conditional" not in rises:
        return ""
    verdict = _verdict(sum(rise > 0.1 for rise in rises["conditional"]), len(rises["conditional"]))
    evidence = "; ".join(f"{LABELS[m]} {statistics.fmean(r):.2f} (n={len(r)})" for m, r in rises.items())
    return f"{verdict}. With 5,000 pairs, the validation loss ends this many nats above its minimum: {evidence}."


def _tie_strength(shelf: Shelf) -> str:
    """The paper's λ against the best other one, for each number of pairs.

    Most cells have one run, so the spread between seeds is pooled over those that have more.
    """
    table = TABLES["sweep"]
    found = {table.cells[key]: score for key, score in scores(table, shelf).items() if score}
    variances = [s.standard_error**2 * s.replicates for s in found.values() if s.standard_error is not None]
    evidence, held = "", []
    for column, label in table.columns.items():
        others = {cell.tie_strength: score for cell, score in found.items() if cell.n_labeled == int(column)}
        if (chosen := others.pop(TIE_STRENGTH, None)) and others and variances:
            tie, best = min(others.items(), key=lambda other: other[1].mean)
            error = math.sqrt(statistics.fmean(variances) * (1 / best.replicates + 1 / chosen.replicates))
            margin = best.mean - chosen.mean
            held.append(margin >= -2 * error)
            side = _side(Score(margin, error, 1)).replace("unresolved", "level")
            evidence += f"\n    - {label}, the best other (λ = {tie:g}) minus it: {margin:.2f} ± {error:.2f}, {side}"
    if not held:
        return ""
    where = " where tested" if all(held) and len(found) < len(table.cells) else ""
    return f"{_verdict(sum(held), len(held))}{where}. Cells run: {len(found)} of {len(table.cells)}.{evidence}"
