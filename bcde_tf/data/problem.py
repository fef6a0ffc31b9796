"""From what a user gives the estimator, arrays or frames, to values that are sorted by their use."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcde_tf import checks
from bcde_tf.data import supports
from bcde_tf.data.alignment import aligned, index_of
from bcde_tf.data.arrays import block, folds, repeats
from bcde_tf.data.names import find
from bcde_tf.data.tables import bounds, cells, kinds
from bcde_tf.data.tables.schema import MAX_COLUMNS, MAX_VALUES_A_ROW, Schema, as_array, as_frame, numbered

MIN_PAIRS = 10
MAX_COLUMNS_WITH_STEPS = 30


class Given(NamedTuple):
    """The arguments of `DensityEstimator.fit`."""

    x: Any
    y: Any
    x_unlabeled: Any = None
    y_unlabeled: Any = None
    validation: Any = None
    groups: Any = None
    sample_weight: Any = None
    times: Any = None


class Options(NamedTuple):
    """Those of the estimator that decide how its data is read.

    Attributes:
        as_it_is: The sides that have a likelihood of the user's, and so get no kinds.
    """

    kinds: Any = None
    cv: Any = None
    keep_wild: bool = False
    seed: int = 0
    as_it_is: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Problem:
    """Values to learn from, as the schemas read them.

    Attributes:
        x, y: The pairs, with any validation pairs last.
        weights: Those of the pairs, with a mean of 1.
        rows: How many there are of each sort.
    """

    x_schema: Schema
    y_schema: Schema
    x: np.ndarray
    y: np.ndarray
    x_unlabeled: np.ndarray
    y_unlabeled: np.ndarray
    weights: np.ndarray
    folds: folds.Folds
    rows: dict[str, int]
    y_is_series: bool

    def describe(self) -> list[str]:
        sides = [f"{n}: {side.describe()}" for n, side in (("x", self.x_schema), ("y", self.y_schema)) if side.columns]
        return [*sides, "Rows: " + ", ".join(f"{count:,} {sort}" for sort, count in self.rows.items())]

    def fingerprint(self) -> str:
        """A hash of what training sees. Directories store it, so it must not follow the fields of the columns."""
        digest = hashlib.sha256()
        for schema in (self.x_schema, self.y_schema):
            bounds = [(support.kind, float(support.low), float(support.high)) for support in schema.supports]
            digest.update(json.dumps([schema.names, bounds]).encode())
        for _, values in checks.blocks(self.y):
            digest.update(self.y_schema.encode(values).tobytes())
        splits = [rows for fold in self.folds.judging for rows in fold]
        for array in (self.x, self.y, self.x_unlabeled, self.y_unlabeled, self.weights, *splits):
            digest.update(str(array.shape).encode())
            for _, values in checks.blocks(array):
                digest.update(values.tobytes())
        return digest.hexdigest()


def prepare(given: Given, options: Options) -> Problem:
    """A row whose targets are all blank becomes unpaired x, and one that has only targets becomes unpaired y."""
    given = _aligned(given)
    validation = given.validation
    if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise ValueError("validation must be a tuple (x, y)")
    if sum(each is not None for each in (validation, options.cv, given.times)) > 1:
        raise ValueError("validation, cv and times each say how to judge the fit: give only one of them")
    if given.y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    held = (
        (validation[0], aligned("validation y", validation[1], index_of(validation[0]))) if validation else (None, None)
    )
    sides = {
        "x": Side("x", {"x": given.x, "x_unlabeled": given.x_unlabeled, "validation x": held[0]}, options),
        "y": Side("y", {"y": given.y, "y_unlabeled": given.y_unlabeled, "validation y": held[1]}, options),
    }
    count = sides["x"].sizes[0]
    for i, name in ((0, ""), (2, "validation ")):
        checks.same_length(f"{name}x", np.empty(sides["x"].sizes[i]), f"{name}y", np.empty(sides["y"].sizes[i]))
    if count < MIN_PAIRS and given.sample_weight is None:
        raise ValueError(f"x and y have {count} samples, and at least {MIN_PAIRS} pairs are needed")
    groups, weights, times = _groups(given.groups, count), _weights(given.sample_weight, count), _times(given, count)
    used = np.flatnonzero(weights)
    if len(used) < count:
        for side in sides.values():
            side.keep(used)
        weights = weights[used]
        groups, times = (None if each is None else each[used] for each in (groups, times))

    names = [*sides["x"].names, *sides["y"].names]
    declared = kinds.declarations({} if options.kinds is None else options.kinds, names)
    shown = set().union(*(side.draft(declared) for side in sides.values()))
    y_schema, (y, more_y, held_y) = sides["y"].learn(shown, 0)
    has_y = _filled(y)
    units = int(has_y.sum()) if groups is None else len(np.unique(groups[has_y]))
    x_schema, (x, more_x, held_x) = sides["x"].learn(shown, units)

    has_x, scored = _filled(x), _filled(held_y)
    given_pairs = np.flatnonzero(has_x & has_y)
    paired, weights = _observations(given_pairs, x, y, [groups, times], weights, x_schema)
    if len(paired) < MIN_PAIRS:
        raise ValueError(f"{len(paired)} rows have both x and y, and at least {MIN_PAIRS} are needed")
    if validation is not None and not scored.any():
        raise ValueError("validation holds no pairs")
    with_bounds = [name for name, each in declared.items() if each.bounds]
    distinct = np.unique(paired)
    y_schema = bounds.loosened(x_schema, y_schema, x, y, distinct, with_bounds)

    more_x, more_y = _joined(more_x, x[has_x & ~has_y]), _joined(more_y, y[has_y & ~has_x])
    rows = {"pairs": len(distinct) + int(scored.sum()), "unpaired x": len(more_x), "unpaired y": len(more_y)}
    copies = len(given_pairs) - len(distinct)
    blank = sum(sides["x"].sizes) + sides["y"].sizes[1] - sum(rows.values()) - copies
    left_out = {"blank and left out": blank, "of weight 0": count - len(used), "copies of pairs": copies}
    rows |= {sort: number for sort, number in left_out.items() if number}

    if times is not None:
        by_time = np.argsort(times[paired], kind="stable")
        paired, weights = paired[by_time], weights[by_time]
    groups = None if groups is None else groups[paired]
    splits: list[folds.Fold] | None
    if times is not None:
        if np.isnan(times[paired]).any():
            raise ValueError(f"the time of row {used[paired[-1]]} is blank, counting from 0: every pair needs one")
        splits = folds.by_time(times[paired], groups, options.seed)
    else:
        splits = _splits(options, used[paired], count, groups, np.nan_to_num(y[paired, 0]))
    weights = np.r_[weights / weights.mean(), np.ones(scored.sum())]
    made = folds.make_folds(splits, len(weights), int(scored.sum()), groups, options.seed)
    x, y = np.concatenate([x[paired], held_x[scored]]), np.concatenate([y[paired], held_y[scored]])
    return Problem(x_schema, y_schema, x, y, more_x, more_y, weights, made, rows, isinstance(given.y, pd.Series))


def _aligned(given: Given) -> Given:
    """With each pandas object that has a row for each pair in the order of the first."""
    parts = {name: getattr(given, name) for name in ("x", "y", "groups", "sample_weight", "times")}
    index = index_of(*parts.values())
    return given._replace(**{name: aligned(name, part, index) for name, part in parts.items()})


def _observations(
    pairs: np.ndarray, x: np.ndarray, y: np.ndarray, labels: list[Any], weights: np.ndarray, x_schema: Schema
) -> repeats.Weighted:
    """What folds may divide: the `pairs`, each as often as its weight says, and then with copies merged again."""
    places, weights = repeats.repeated(weights[pairs], x.shape[1] + y.shape[1])
    rows = pairs[places]
    if len(rows) < MIN_PAIRS:
        return repeats.Weighted(rows, weights)
    categories = [i for i, column in enumerate(x_schema.columns) if not column.ordered]
    merged = repeats.merged(x[rows], y[rows], [each[rows] for each in labels if each is not None], weights, categories)
    # Of very few distinct pairs, the user's own repeats are all that there is to learn from.
    if merged is None or len(merged.rows) < MIN_PAIRS <= len(pairs):
        return repeats.Weighted(rows, weights)
    return repeats.Weighted(rows[merged.rows], merged.weights)


class Side:
    """All that was given of x or of y: the pairs' part, the unpaired rows and the validation's part."""

    def __init__(self, side: str, parts: Mapping[str, Any], options: Options) -> None:
        self._target, self._keep_wild, first = side == "y", options.keep_wild, parts[side]
        given = {name: part for name, part in parts.items() if part is not None}
        self._arrays: dict[str, np.ndarray] = {}
        if isinstance(first, pd.DataFrame | pd.Series):
            if side in options.as_it_is:
                raise ValueError(f"{side}_likelihood is for arrays: give a table's columns their kinds")
            self._shape, self.names = None, tuple(as_frame(side, first, [side]))
        else:
            self._shape = (array := as_array(side, first)).shape[1:]
            self.names = numbered(side, self._shape)
            if array.dtype.kind in "biuf" and (side in options.as_it_is or _is_a_block(array, options)):
                self._arrays = {name: checks.as_rows(name, p, self._shape, blanks=True) for name, p in given.items()}
        frames = {} if self._arrays else {name: self._framed(name, part) for name, part in given.items()}
        self.sizes = [len((frames or self._arrays).get(name, ())) for name in parts]
        self._frames, self._parts = list(frames.values()), list(parts)

    def keep(self, rows: np.ndarray) -> None:
        """Only those rows of the pairs' part."""
        if self._arrays:
            self._arrays[self._parts[0]] = self._arrays[self._parts[0]][rows]
        else:
            self._frames[0] = self._frames[0].iloc[rows]
        self.sizes[0] = len(rows)

    def _framed(self, name: str, part: Any) -> pd.DataFrame:
        if len(self.names) > MAX_COLUMNS:
            raise ValueError(f"{name} has {len(self.names):,} columns, over the limit of {MAX_COLUMNS:,}")
        frame = as_frame(name, part, self.names, self._shape)
        return frame[find(self.names, list(frame), name)].set_axis(self.names, axis=1)

    def draft(self, declared: Mapping[str, kinds.Declared]) -> set[str]:
        """Read each column by itself, and return the conventions that their cells prove."""
        if self._arrays and (named := declared.keys() & self.names):
            raise ValueError(f"{min(named)} is in an array that is used as it is, so it cannot have a kind")
        filled = [frame for frame in self._frames if len(frame)]
        columns = (_stacked([frame[name] for frame in filled]) for name in self.names if filled)
        drafts = (kinds.draft(c, declared.get(str(c.name), kinds.Declared()), self._target) for c in columns)
        self._drafts = [each for each in drafts if each]
        return set().union(*(each.reading.shown for each in self._drafts if each.reading))

    def learn(self, shown: set[str], units: int) -> tuple[Schema, list[np.ndarray]]:
        """The schema, and each part's values. `units` are the pairs, or their groups."""
        if self._arrays:
            flat = {name: array.reshape(len(array), len(self.names)) for name, array in self._arrays.items()}
            kinds_of_support = supports.infer(list(flat.values()), self._target)
            flat = flat if self._keep_wild else block.without_wild(flat)
            values = [flat.get(name, flat[self._parts[0]][:0]) for name in self._parts]
            return Schema((), self.names, self._target, self._shape, block=kinds_of_support), values
        units = units if len(self._drafts) <= MAX_COLUMNS_WITH_STEPS else 0
        learnt = [kinds.learn(each, shown, self._target, self._keep_wild, units) for each in self._drafts]
        columns = tuple(column for column, _ in learnt)
        schema = Schema(columns, self.names, self._target, self._shape, tuple(sorted(shown)))
        if not schema.supports:
            raise ValueError("x has no column to learn from")
        if self._shape is None and len(schema.supports) > MAX_VALUES_A_ROW:
            raise ValueError(f"columns and levels add up to over the limit of {MAX_VALUES_A_ROW:,}: ignore some")
        return schema, np.split(np.array([values for _, values in learnt]).T, np.cumsum(self.sizes)[:-1])


def _is_a_block(array: np.ndarray, options: Options) -> bool:
    """Several bytes are pixels. Those, bits, memory maps and very wide arrays are used as they are."""
    pixels = array.dtype == np.uint8 and math.prod(array.shape[1:]) > 1
    special = pixels or array.dtype == bool or isinstance(array, np.memmap)
    return (special and not options.kinds) or math.prod(array.shape[1:]) > MAX_COLUMNS


def _stacked(parts: list[pd.Series]) -> pd.Series:
    """pandas makes plain values of categoricals whose categories differ."""
    column = pd.concat(parts) if len(parts) > 1 else parts[0]
    return column.astype("category") if any(isinstance(p.dtype, pd.CategoricalDtype) for p in parts) else column


def _one_a_row(name: str, values: Any, count: int) -> pd.Series:
    if (shape := np.asarray(values).shape) != (count,):
        raise ValueError(f"{name} must have one value for each of the {count} rows, not the shape {shape}")
    column = values if isinstance(values, pd.Series) else pd.Series(np.asarray(values))
    return column.rename(name) if column.name is None else column


def _groups(groups: Any, count: int) -> np.ndarray | None:
    """Rows whose group is blank count as one group, which keeps them on one side of each split."""
    return None if groups is None else pd.factorize(cells.text(_one_a_row("groups", groups, count)))[0]


def _weights(weights: Any, count: int) -> np.ndarray:
    if weights is None:
        return np.ones(count)
    column = _one_a_row("sample_weight", weights, count)
    values = kinds.quantity(column, kinds.Declared("number"))
    if (bad := ~(values >= 0)).any():
        cells.refuse(column, bad, "a weight must be a number of at least 0")
    if not values.any():
        raise ValueError("every weight is zero")
    return values


def _times(given: Given, count: int) -> np.ndarray | None:
    return None if given.times is None else kinds.quantity(_one_a_row("times", given.times, count), kinds.Declared())


def _splits(
    options: Options, paired: np.ndarray, count: int, groups: np.ndarray | None, y: np.ndarray
) -> list[folds.Fold] | None:
    """`cv` may also be a number of folds, or a list of splits of all `count` rows. `paired` are numbers among those."""
    if (cv := options.cv) is None:
        return None
    from sklearn import model_selection

    if isinstance(cv, model_selection.PredefinedSplit):
        if len(cv.test_fold) != count:
            raise ValueError(f"cv splits {len(cv.test_fold)} rows, and x has {count}")
        cv = list(cv.split())
    if isinstance(cv, int | np.integer):
        splitter = model_selection.KFold if groups is None else model_selection.GroupKFold
        cv = splitter(checks.integer("cv", cv, 2), shuffle=True, random_state=options.seed)
    if isinstance(cv, list | tuple):
        return [folds.Fold(*(np.flatnonzero(np.isin(paired, rows)) for rows in split)) for split in cv]
    if isinstance(cv, str) or not hasattr(cv, "split"):
        raise ValueError(f"cv must be a scikit-learn splitter, a number of folds or a list of splits, not {cv!r}")
    return folds.from_splitter(cv, len(paired), groups, y)


def _filled(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values).all(1)


def _joined(given: np.ndarray, more: np.ndarray) -> np.ndarray:
    """An array that needs no change may be too large to copy."""
    filled = _filled(given)
    return given if filled.all() and not len(more) else np.concatenate([given[filled], more])
