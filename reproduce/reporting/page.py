"""The parts of the results page and of the README that come from records."""

import re
from collections.abc import Iterator
from pathlib import Path

from reproduce.markdown import markdown_grid
from reproduce.paper.cells import BCDE_METHODS, FIGURES, LABELS, TABLES, Table
from reproduce.paper.recipes import RECIPES
from reproduce.reporting import claims, tables
from reproduce.running import cost
from reproduce.running.records import Record, Shelf
from reproduce.running.runner import duration


def headline(shelves: list[Shelf]) -> str:
    table = TABLES["table2"]
    found = [tables.scores(table, shelf) for shelf in shelves]
    lines = [["", "The paper's figure", *(f"Ours, recipe `{shelf.recipe}`" for shelf in shelves)]]
    for row, label in table.rows.items():
        if published := table.published.get((row, "5000")):
            lines.append([label, published.replace("±", " ± "), *(str(f[row, "5000"] or "not run") for f in found)])
    return markdown_grid(lines)


def sections(shelves: list[Shelf]) -> Iterator[str]:
    for table in TABLES.values():
        if run := [shelf for shelf in shelves if tables.records_of(table, shelf)]:
            yield f"### {table.title}\n\n{_combined(table, run)}"
    for name, title in {"sweep": "Validation loss against λ", **{f: f"Figure {f[-1]}" for f in FIGURES}}.items():
        for shelf in shelves:
            if (shelf.folder / f"{name}.png").exists():
                yield f"### {title} (`{shelf.recipe}`)\n\n![{title}]({shelf.recipe}/{name}.png)\n"


def _combined(table: Table, shelves: list[Shelf]) -> str:
    lines, found = [["", "", *table.columns.values()]], {s.recipe: tables.scores(table, s) for s in shelves}
    for row, label in table.rows.items():
        sources = {"The paper's figure": [table.published.get((row, c), "").replace("±", " ± ") for c in table.columns]}
        sources |= {
            f"Ours, `{recipe}`": [str(of[row, c] or "-") for c in table.columns] for recipe, of in found.items()
        }
        shown = [[source, *cells] for source, cells in sources.items() if set(cells) - {"", "-"}]
        lines += [["" if i else label, *line] for i, line in enumerate(shown)]
    note = "" if table.metric == "test_loss" else "These are validation losses.\n\n"
    return note + markdown_grid(lines)


def plot(shelves: list[Shelf], path: Path) -> None:
    """Ours against the paper's, by the number of pairs."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    figure, markers = Figure((12, 4), layout="constrained"), {"paper": "o", "fast": "x", "quick": "+", "best": "*"}
    for axes, name in zip(figure.subplots(1, 3), claims.QUADRANT_TABLES, strict=True):
        table, sizes = TABLES[name], [int(column) for column in TABLES[name].columns]
        for i, method in enumerate(BCDE_METHODS):
            axes.plot(sizes, [float(table.published[method, str(n)].split("±")[0]) for n in sizes], color=f"C{i}")
            for shelf in shelves:
                found = tables.scores(table, shelf)
                ours = {n: score.mean for n in sizes if (score := found[method, str(n)])}
                axes.plot(list(ours), list(ours.values()), markers[shelf.recipe], color=f"C{i}")
        axes.set(xscale="log", xticks=sizes, xticklabels=[f"{n:,}" for n in sizes], xlabel="pairs", title=table.title)
        axes.minorticks_off()
    keys = [Line2D([], [], color=f"C{i}", linewidth=6, label=LABELS[method]) for i, method in enumerate(BCDE_METHODS)]
    keys.append(Line2D([], [], color="black", label="The paper's figures"))
    keys += [Line2D([], [], color="black", linestyle="", marker=m, label=f"Ours, {r}") for r, m in markers.items()]
    figure.axes[0].set_ylabel("test loss (nats)")
    figure.legend(handles=keys, loc="outside right center")
    figure.savefig(path, dpi=110)


def times(shelves: list[Shelf]) -> str:
    return "".join(f"- Recipe `{shelf.recipe}`, {line}\n" for shelf in shelves for line in _hardware(shelf.records))


def _hardware(records: list[Record]) -> list[str]:
    times: dict[str, dict[str, list[float]]] = {}
    for record in records:
        about = record.provenance
        device = re.sub(r"[^\w .,()@-]", " ", about["device"])
        by_method = times.setdefault(f"{device}, threads: {about['threads']}", {})
        by_method.setdefault(LABELS[record.settings["method"]], []).append(about["seconds"])
    lines = []
    for machine, by_method in times.items():
        spans = "; ".join(f"{method} {_span(seconds)}" for method, seconds in by_method.items())
        lines.append(f"on {machine}. {spans}.")
    return lines


def _span(seconds: list[float]) -> str:
    shortest, longest = duration(min(seconds)), duration(max(seconds))
    return shortest if shortest == longest else f"{shortest} to {longest}"


def judged_claims(shelves: list[Shelf]) -> str:
    """Recipe `best` has another model, so it says nothing of the paper's claims."""
    verdicts = {shelf.recipe: claims.judge(shelf) for shelf in shelves if shelf.recipe != "best"}
    lines = []
    for claim in verdicts[shelves[0].recipe]:
        found = [f"\n  - Recipe `{recipe}`: {of[claim]}" for recipe, of in verdicts.items() if of[claim]]
        lines.append(f"- **{claim}.**{''.join(found) or ' Not tested: its cells have not been run.'}\n")
    return "".join(lines)


def missing(shelves: list[Shelf]) -> str:
    lines = [["Command", "Cells not run", "Core-hours for one replicate of them"]]
    for name, table in TABLES.items():
        # The other recipes are listed only for the tables that they have begun.
        for shelf in [
            shelf for shelf in shelves if shelf.recipe in ("paper", "fast") or tables.records_of(table, shelf)
        ]:
            if absent := [cell for cell in table.cells.values() if not shelf.replicates(cell)]:
                hours = f"{sum(cost.core_seconds(RECIPES[shelf.recipe](cell)) for cell in absent) / 3600:,.1f}"
                lines.append([f"`make {name} RECIPE={shelf.recipe}`", f"{len(absent)} of {len(table.cells)}", hours])
    return markdown_grid(lines)
