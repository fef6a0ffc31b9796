"""The schemas in a file's notes. Reading them needs no TensorFlow, so the command can check a table at once."""

from collections.abc import Mapping
from typing import Any

from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.schema import Schema, numbered


def read_schema(notes: Mapping[str, Any], side: str) -> Schema:
    """Format 2 has a shape and supports for an array, and the levels of x in clear text."""
    stored = notes[side]
    if "supports" in stored:
        shape = tuple(stored["shape"])
        return Schema((), numbered(side, shape), side == "y", shape, block=tuple(stored["supports"]))
    columns = []
    for kind, fields in stored["columns"]:
        if kind == "Category" and "digests" not in fields:
            fields = vars(Category.of(fields["name"], fields["levels"], fields["exact"], stored["target"]))
        columns.append([kind, fields])
    return Schema.from_json({**stored, "columns": columns})
