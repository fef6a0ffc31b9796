"""Columns of levels, and when two spellings are one level."""

import dataclasses
import functools
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from bcde_tf.data.supports import BIT, Support
from bcde_tf.data.tables import cells
from bcde_tf.data.tables.cells import ANY, Reading
from bcde_tf.data.tables.columns import Column, answer, ask

MAX_LEVELS = 500
BLANKS_FOR_A_LEVEL = 10
MAX_CODE_LENGTH = 12
_SYNONYMS = (("true", "yes", "1", "t", "y"), ("false", "no", "0", "f", "n"))


@dataclasses.dataclass(frozen=True)
class Category(Column):
    """Levels, the most frequent first.

    Attributes:
        levels: A target's, as they were given. In x there are none, since a level may be a person's name.
        digests: What recognises each level. In x, a blank may be one of them.
        exact: Whether levels that differ only in letter case, spacing or a full stop are apart.
    """

    levels: tuple[Any, ...] = ()
    digests: tuple[str, ...] = ()
    exact: bool = False
    kind = "category"
    ordered = False

    @classmethod
    def learn(cls, column: pd.Series, target: bool, declared: bool) -> Self:
        name, found = str(column.name), cells.text(column)
        tally = found.value_counts()
        typed = isinstance(column.dtype, pd.CategoricalDtype)
        words = {cell: count for cell, count in tally.items() if typed or not _is_blank(cell, tally, declared)}
        exact = declared or _case_matters(list(words))
        spellings: dict[str, list[str]] = {}
        for cell in words:
            spellings.setdefault(_key(cell, exact), []).append(cell)
        rows = {key: sum(words[cell] for cell in same) for key, same in spellings.items()}
        if len(rows) > MAX_LEVELS:
            limit = f"has {len(rows):,} levels, over the limit of {MAX_LEVELS}"
            raise ValueError(f"column {name!r} {limit}: leave it out with --ignore {name}")
        if target and len(rows) < 2:
            raise ValueError(f"the target {name!r} has only one level: write the other one in its blank cells")
        for same in spellings.values():
            if len(same) > 1:
                cells.warn(f"column {name!r}: {sorted(same)} are one level; --kind {name}=category keeps them apart")
        order = sorted(rows, key=lambda key: (-rows[key], key))
        if not declared and len(order) > 1 and rows[order[-1]] == 1 and rows[order[-2]] >= 20:
            cells.warn(f"column {name!r} has {spellings[order[-1]][0][:60]!r} in only one row: is it a slip?")
        if target:
            first = dict(zip(found[::-1], column[::-1], strict=True))
            return cls.of(name, [_plain(first[spellings[key][0]]) for key in order], exact, target)
        blanks = len(column) - sum(rows.values())
        return cls.of(name, order + [""] * (blanks >= (1 if len(order) == 1 else BLANKS_FOR_A_LEVEL)), exact, target)

    @classmethod
    def of(cls, name: str, levels: Sequence[Any], exact: bool, target: bool) -> Self:
        spelled = cells.text(pd.Series(levels, dtype=object)).fillna("")
        digests = tuple(_digest(name, _key(cell, exact)) for cell in spelled)
        return cls(name, tuple(levels) if target else (), digests, exact)

    def read(self, column: pd.Series) -> Reading:
        """A level that training did not see is blank in x. As a target it is infinite, which no level is."""
        which, distinct = pd.factorize(cells.text(column).fillna(""))
        codes = np.array([self._code(cell) for cell in distinct], float)
        if unseen := [cell[:40] for cell in distinct[np.isinf(codes)]]:
            use = "which score as very unlikely" if self.levels else "taken as unknown"
            cells.warn(f"column {self.name!r} has levels that training did not see, {use}: {unseen[:5]}")
        return Reading(column, {ANY: (codes if self.levels else np.where(np.isinf(codes), np.nan, codes))[which]})

    def _code(self, cell: str) -> float:
        if (code := self._find(cell)) is not None:
            return code
        if not cell or cell.lower() in cells.BLANK_WORDS:
            return np.nan if (code := self._find("")) is None else code
        return next((code for other in self._respellings(cell) if (code := self._find(other)) is not None), np.inf)

    def _find(self, cell: str) -> int | None:
        return self._codes.get(_digest(self.name, _key(cell, self.exact)))

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return {digest: code for code, digest in enumerate(self.digests)}

    def _respellings(self, cell: str) -> Iterator[str]:
        """What a program may have made this cell of: 42.0 of 042, 1 of True, or a curly quote of a straight one."""
        yield from (cell.replace("\u2019", "'"), cell.replace("'", "\u2019"))
        if whole := re.fullmatch(r"(-?\d+)(?:[.,]0*)?", cell):
            cell = whole[1]
            yield from (cell.zfill(length) for length in range(len(cell), MAX_CODE_LENGTH))
            yield f"{cell}.0"
        truths = [self._find(spell(word)) for words in _SYNONYMS for word in words for spell in _CASES]
        if len({*truths, self._find("")} - {None}) == len(self.digests):
            for words in _SYNONYMS:
                yield from (spell(word) for word in words for spell in _CASES if cell.lower() in words)

    @property
    def supports(self) -> list[Support]:
        return [BIT] * (len(self.digests) - 1)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return ask(values, len(self.digests))

    def decode(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return answer(rows).astype(np.float64)

    def features(self, values: np.ndarray) -> np.ndarray:
        """A bit for each level, or for the first of two."""
        codes = np.arange(len(self.digests) if len(self.digests) != 2 else 1)
        return np.where(np.isnan(values)[:, None], np.nan, values[:, None] == codes)

    def possible(self, values: np.ndarray) -> np.ndarray:
        return np.isfinite(values)


_CASES = str.lower, str.title, str.upper


def _is_blank(cell: str, tally: pd.Series, declared: bool) -> bool:
    """NA is North America among other short codes, Na is sodium, Nan is a name, and NULL may be a result."""
    if cell.lower() not in cells.BLANK_WORDS or cell in ("Na", "Nan", "Nat"):
        return False
    if cell.lower() != "na":
        return not (declared and cell.lower() == "null")
    others = [other for other in tally.index if other.lower() not in cells.BLANK_WORDS]
    codes = all(re.fullmatch("[A-Z]{2,5}", other) and not _is_truth(other) for other in others)
    return not (declared or (cell == "NA" and codes and len(others) > 1))


def _is_truth(cell: str) -> bool:
    return any(cell.lower() in words for words in _SYNONYMS)


def _case_matters(spellings: list[str]) -> bool:
    """Male and MALE are one word. But where AA stands beside Aa, or mM beside MM, the case is the meaning."""
    alike: dict[str, set[str]] = {}
    for cell in spellings:
        alike.setdefault(_key(cell, False), set()).add("".join(filter(str.isalpha, cell)))

    def is_word(letters: str) -> bool:
        genotype = re.fullmatch(r"(?:(.)\1)+", letters.lower())
        return _is_truth(letters) or (len(set(letters.lower())) > 2 and not genotype)

    return any(len(same) > 1 and not all(map(is_word, same)) for same in alike.values())


def _key(cell: str, exact: bool) -> str:
    if exact:
        return unicodedata.normalize("NFC", cell)
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")


def _digest(name: str, key: str) -> str:
    """40 bits tell 500 levels apart. Whoever can list the possible levels can find them again by their hashes."""
    return hashlib.sha256(f"{name}\0{key}".encode(errors="replace")).hexdigest()[:10]


def _plain(level: Any) -> Any:
    """The level as JSON can hold it."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, bool | int | float) else str(level).strip()
