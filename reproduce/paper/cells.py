"""The experiments of Shu, Bui and Ghavamzadeh (2017), and the figures that they published."""

import dataclasses
from collections.abc import Sequence

from bcde_tf.methods import METHODS

BCDE_METHODS = ("conditional", "pretrained", "hybrid", "hybrid_factored")
LABELS = {
    "cvae": "CVAE",
    "gsnn": "GSNN",
    "blend": "CVAE + GSNN",
    "conditional": "Conditional",
    "pretrained": "Pre-trained",
    "hybrid": "Hybrid",
    "hybrid_factored": "Hybrid + factored",
}
TRAINING_IMAGES = {"mnist": 50_000, "svhn": 63_257, "celeba": 162_770}
VALIDATION_IMAGES = 10_000
TEST_IMAGES = {"mnist": 10_000, "svhn": 26_032, "celeba": 19_962}
IMAGE_SHAPES = {"mnist": (28, 28, 1), "svhn": (32, 32, 3), "celeba": (64, 64, 3)}
DELTA = "delta"
TIE_STRENGTH = 0.01


@dataclasses.dataclass(frozen=True)
class Cell:
    """One experiment. Tables that hold the same cell share its runs."""

    source: str
    task: str
    n_labeled: int
    method: str
    shift: str = "none"
    tie_strength: float = TIE_STRENGTH

    @property
    def hybrid(self) -> bool:
        return METHODS[self.method].hybrid

    @property
    def name(self) -> str:
        shift = "" if self.shift == "none" else f"-{self.shift}"
        tie = f"-tie{self.tie_strength:g}" if self.hybrid else ""
        return f"{self.source}-{self.task}{shift}-{self.n_labeled}-{self.method}{tie}"


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells and published figures by (row, column). A column `DELTA` is the second column minus the first.

    Attributes:
        rows, columns: Headings by key.
        published: The paper's figures as it prints them: a mean, and a standard error if it gives one.
        metric: The field of a run's record that the table averages.
    """

    title: str
    rows: dict[str, str]
    columns: dict[str, str]
    cells: dict[tuple[str, str], Cell]
    published: dict[tuple[str, str], str]
    metric: str = "test_loss"


def _published(columns: Sequence[str], figures: dict[str, str]) -> dict[tuple[str, str], str]:
    return {(row, c): figure for row, line in figures.items() for c, figure in zip(columns, line.split(), strict=False)}


def _by_pairs(title: str, source: str, task: str, sizes: Sequence[int], **figures: str) -> Table:
    columns = {str(n): f"{n:,} pairs" for n in sizes}
    cells = {(method, str(n)): Cell(source, task, n, method) for method in figures for n in sizes}
    return Table(title, {m: LABELS[m] for m in figures}, columns, cells, _published(list(columns), figures))


def _by_shift(title: str, shift: str, **figures: str) -> Table:
    columns = {"no_shift": "No shift", "shift": "Shift", DELTA: "Δ"}
    cells = {
        (method, column): Cell("mnist", "td", 50_000, method, kind, tie_strength=0.1)
        for method in figures
        for column, kind in (("no_shift", "none"), ("shift", shift))
    }
    return Table(title, {m: LABELS[m] for m in figures}, columns, cells, _published(list(columns), figures))


_SIZES = (50_000, 25_000, 10_000, 5_000)
_TIES = [10.0**power for power in range(-3, 4)]
_QUADRANTS = {"q1": "1 quadrant", "q2": "2 quadrants", "q3": "3 quadrants"}
_BASELINES = ("cvae", "gsnn", "blend")

TABLES = {
    "table2": _by_pairs(
        "Table 2: MNIST, 1 quadrant",
        "mnist",
        "q1",
        _SIZES,
        cvae="63.91",
        conditional="62.45±0.02 64.50±0.03 68.23±0.05 71.66±0.06",
        pretrained="62.00±0.02 63.27±0.04 65.14±0.05 67.13±0.04",
        hybrid="62.16±0.03 62.90±0.02 64.08±0.03 65.10±0.03",
        hybrid_factored="62.81±0.05 63.47±0.02 64.16±0.02 64.64±0.05",
    ),
    "table3": _by_pairs(
        "Table 3: MNIST, 2 quadrants",
        "mnist",
        "q2",
        _SIZES,
        cvae="44.73",
        conditional="43.91±0.01 45.49±0.03 48.16±0.02 50.83±0.04",
        pretrained="43.53±0.02 44.42±0.04 45.81±0.01 47.49±0.06",
        hybrid="43.56±0.02 44.10±0.02 45.23±0.02 46.39±0.03",
        hybrid_factored="44.07±0.02 44.41±0.02 45.02±0.04 45.86±0.06",
    ),
    "table4": _by_pairs(
        "Table 4: MNIST, 3 quadrants",
        "mnist",
        "q3",
        _SIZES,
        cvae="20.95",
        conditional="20.64±0.01 21.27±0.01 22.44±0.03 23.72±0.04",
        pretrained="20.37±0.01 20.87±0.02 21.65±0.02 22.32±0.05",
        hybrid="20.31±0.01 20.69±0.02 21.36±0.02 22.27±0.02",
        hybrid_factored="20.43±0.01 20.56±0.01 21.16±0.01 21.81±0.03",
    ),
    "table5": _by_pairs(
        "Table 5: SVHN, top to bottom",
        "svhn",
        "td",
        (10_000, 5_000),
        conditional="4657±48 4845±33",
        pretrained="4547±23 4627±13",
        hybrid="4213±21 4392±13",
        hybrid_factored="4700±146 5030±165",
    ),
    "table6": _by_pairs(
        "Table 6: CelebA, top to bottom",
        "celeba",
        "td",
        (20_000, 10_000),
        conditional="5805±2 5817±3",
        pretrained="5784.8±0.5 5793±1",
        hybrid="5778.6±0.4 5781.3±0.5",
        hybrid_factored="5776.1±0.3 5780.3±0.6",
    ),
    "table7": _by_shift(
        "Table 7: MNIST, shift-sensitive",
        "sensitive",
        conditional="41.59±0.02 44.02±0.03 2.43",
        hybrid="41.33±0.01 43.51±0.01 2.17",
        hybrid_factored="41.20±0.02 43.19±0.02 1.99",
    ),
    "table8": _by_shift(
        "Table 8: MNIST, shift-invariant",
        "invariant",
        conditional="41.59±0.02 42.99±0.04 1.40",
        hybrid="41.33±0.01 42.53±0.02 1.20",
        hybrid_factored="41.20±0.02 42.20±0.02 1.00",
    ),
    "baselines": Table(
        "Baselines: MNIST, 50,000 pairs",
        {method: LABELS[method] for method in _BASELINES},
        _QUADRANTS,
        {(method, task): Cell("mnist", task, 50_000, method) for method in _BASELINES for task in _QUADRANTS},
        _published(list(_QUADRANTS), {"cvae": "63.91 44.73 20.95"}),
    ),
    "sweep": Table(
        "Tie strength: hybrid, MNIST, 2 quadrants",
        {f"tie_{tie:g}": f"λ = {tie:g}" for tie in _TIES},
        {str(n): f"{n:,} pairs" for n in _SIZES[1:]},
        {(f"tie_{t:g}", str(n)): Cell("mnist", "q2", n, "hybrid", tie_strength=t) for t in _TIES for n in _SIZES[1:]},
        {},
        metric="validation_loss",
    ),
}

_COMPARED = ("conditional", "hybrid_factored")
FIGURES = {
    "figure3": [TABLES["table2"].cells[method, "5000"] for method in _COMPARED],
    "figure4": [TABLES["table3"].cells[method, "10000"] for method in BCDE_METHODS],
    "figure5": [TABLES["table8"].cells[method, "shift"] for method in _COMPARED],
    "figure6": [TABLES["table5"].cells[method, "10000"] for method in BCDE_METHODS],
    "figure7": [TABLES["table6"].cells[method, "10000"] for method in BCDE_METHODS],
}
CELLS = {cell.name: cell for table in TABLES.values() for cell in table.cells.values()}
