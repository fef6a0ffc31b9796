"""Runs, and the JSON records that they leave."""

import dataclasses
import hashlib
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

from bcde_tf import archives, files
from bcde_tf.compatibility import essential
from reproduce.paper.cells import Cell
from reproduce.paper.recipes import RECIPES, RunSettings, has_settings

FORMAT_VERSION = 1
PUBLISHED = Path(__file__).resolve().parents[2] / "results"
PUBLISHED_RECIPES = ("paper", "fast", "quick", "best")


def fingerprint(settings: RunSettings) -> str:
    return hashlib.sha256(json.dumps(essential(settings), sort_keys=True).encode()).hexdigest()[:8]


@dataclasses.dataclass(frozen=True)
class Record:
    """A finished run. Losses are in nats.

    Attributes:
        curves: "validation" (as used to choose), "validation_1" and "test_1" (one sample), and each term of the
            training loss, as [epoch, value] lists.
        stand_in: Whether the data was only in the layout of the real set.
        provenance: Commit, library versions, device, threads, seconds and the time of finishing.
    """

    recipe: str
    cell: str
    seed: int
    settings: RunSettings
    chosen_epoch: int
    validation_loss: float
    test_loss: float
    curves: dict[str, list[list[float]]]
    stand_in: bool
    provenance: dict[str, Any]

    @property
    def name(self) -> str:
        return _name(self.cell, self.seed, self.settings)

    def write(self, folder: Path) -> None:
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        lines = [f" {json.dumps(name)}: {json.dumps(value, allow_nan=False)}" for name, value in fields.items()]
        files.write_text(folder / "records" / f"{self.name}.json", "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is truncated or not a run record ({error})") from None
        archives.check_version(path, fields.pop("format_version", None), FORMAT_VERSION)
        try:
            record = cls(**fields)
            if not math.isfinite(record.test_loss + record.validation_loss):
                raise TypeError("a loss is not finite")
        except TypeError as error:
            raise ValueError(f"{path} is not a whole run record ({error})") from None
        return record


@dataclasses.dataclass(frozen=True)
class Run:
    """One replicate of a cell under a recipe. `root` is the folder that holds all recipes' runs."""

    root: Path
    recipe: str
    cell: Cell
    seed: int

    @property
    def settings(self) -> RunSettings:
        return RECIPES[self.recipe](self.cell)

    @property
    def name(self) -> str:
        return _name(self.cell.name, self.seed, self.settings)

    @property
    def record_file(self) -> Path:
        return self.root / self.recipe / "records" / f"{self.name}.json"

    @property
    def directory(self) -> Path:
        return self.root / self.recipe / "models" / self.name

    @property
    def model_file(self) -> Path:
        return self.directory / "model.keras"


class Shelf:
    """The records in one recipe's folder. A run that is there twice counts once, as it first finished.

    Args:
        reuse: Count the recipe's published records too.
    """

    def __init__(self, folder: Path, reuse: bool = False) -> None:
        self.folder, self.recipe = folder, folder.name
        places = [folder / "records", *[PUBLISHED / self.recipe / "records"] * reuse]
        paths = [path for place in places for path in place.rglob("*.json") if not path.name.startswith(".")]
        found = sorted(map(Record.read, sorted(paths)), key=lambda record: record.provenance["finished"], reverse=True)
        self.records = sorted({record.name: record for record in found}.values(), key=lambda record: record.name)
        self._by_settings = defaultdict(list)
        for record in self.records:
            self._by_settings[record.cell, fingerprint(record.settings)].append(record)

    def replicates(self, cell: Cell) -> list[Record]:
        """The records that have the recipe's settings for `cell`. A record may lack those added since."""
        if not has_settings(self.recipe, cell):
            return []
        return self._by_settings[cell.name, fingerprint(RECIPES[self.recipe](cell))]

    def outdated(self, cell: Cell) -> int:
        return sum(record.cell == cell.name for record in self.records) - len(self.replicates(cell))


def _name(cell: str, seed: int, settings: RunSettings) -> str:
    return f"{cell}-seed{seed}-{fingerprint(settings)}"
