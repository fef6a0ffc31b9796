"""What a model knows of the table behind its x or y: the columns' names, and which can be blank."""

import dataclasses
import sys
import warnings
from typing import Any, Self

from bcde_tf.data.names import find


@dataclasses.dataclass(frozen=True)
class Layout:
    """Arrays have neither names nor blanks.

    Attributes:
        names: Those of a data frame's columns. Empty if the frame's labels were not distinct text.
        marked: The columns whose blanks the encoders are told of. Unless it is None, any column may be blank.
    """

    names: tuple[str, ...] | None = None
    marked: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for field in ("names", "marked"):
            if getattr(self, field) is not None:
                object.__setattr__(self, field, tuple(getattr(self, field)))

    @classmethod
    def of(cls, values: Any) -> Self:
        if (frame := _as_frame(values)) is None:
            return cls()
        named = frame.columns.is_unique and all(isinstance(label, str) for label in frame)
        return cls(tuple(frame) if named else ())

    def order_of(self, name: str, given: "Layout") -> list[int] | None:
        """Where each of our columns stands in `given`, or None if they go by position."""
        if not self.names or given.names is None or self.names == given.names:
            return None
        if not set(self.names) & set(given.names):
            warnings.warn(f"{name} shares no column name with the model, so its columns go by position", stacklevel=2)
            return None
        return [given.names.index(found) for found in find(self.names, given.names, name)]

    def arrange(self, name: str, values: Any) -> Any:
        """A frame with our columns in our order, and its dates and durations in days. Anything else stays as it is."""
        if (frame := _as_frame(values)) is None:
            return values
        if (order := self.order_of(name, self.of(values))) is not None:
            frame = values = frame.iloc[:, order]
        timed = [i for i, dtype in enumerate(frame.dtypes) if dtype.kind in "mM"]
        if timed and self.names is None:
            warnings.warn(f"{name} has dates, but the model saw no data frame: keep the unit of training", stacklevel=2)
        elif timed:
            from bcde_tf.data.tables import dates, numbers

            frame = frame.copy()
            for i in timed:
                column = frame.iloc[:, i]
                frame.isetitem(i, (numbers if column.dtype.kind == "m" else dates).read(column).settle()[0])
            return frame if values.ndim == 2 else frame.iloc[:, 0]
        return values


ARRAY = Layout()


def _as_frame(values: Any) -> Any:
    """A series has no columns, so its name does not count."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series):
        return values.to_frame(0)
    return values if pandas and isinstance(values, pandas.DataFrame) else None
