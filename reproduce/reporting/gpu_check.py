"""Table 2 from our exported programs on a GPU. Another program drove them, so these runs have no records."""

import csv
from pathlib import Path

from reproduce.markdown import markdown_grid
from reproduce.paper.cells import BCDE_METHODS, TABLES
from reproduce.reporting.tables import Score

FILE = "table2-on-a-gpu.csv"


def as_markdown(path: Path) -> str:
    """Ours, and the paper's figure in brackets."""
    runs, table = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())), TABLES["table2"]

    def cell(method: str, pairs: str) -> str:
        score = Score.of([float(run["test_loss"]) for run in runs if (run["method"], run["pairs"]) == (method, pairs)])
        return f"{score or 'not run'} [{table.published[method, pairs].split('±')[0]}]"

    lines = [[table.rows[method], *(cell(method, pairs) for pairs in table.columns)] for method in BCDE_METHODS]
    return markdown_grid([["", *table.columns.values()], *lines])
