"""CSV and TSV by the rules of RFC 4180, with any of four separators. Only the separator is guessed."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from bcde_tf.data.tables.limits import MAX_BYTES, check_size

SEPARATORS = "\t;|,"
"""Where two fit equally the earlier wins, since a comma may also mark decimals."""
SAMPLE_CHARACTERS = 2**18
BYTES_AT_ONCE = 2**24
_PACKINGS = {".gz": "gzip", ".zst": "zstd"}


@contextlib.contextmanager
def rows(path: Path, encoding: str) -> Iterator[Iterator[list[str]]]:
    # The limit on a cell's length belongs to the whole process.
    longest_cell = csv.field_size_limit(MAX_BYTES)
    try:
        _measure(path)
        with io.TextIOWrapper(_open(path), encoding, newline="") as file:
            sample = (file.read(SAMPLE_CHARACTERS) + file.readline()).removeprefix("\ufeff")
            if "\0" in sample:
                raise UnicodeError("it holds null characters")
            named = re.match(r"sep=(.)\r?\n", sample)
            sample = sample[named.end() :] if named else sample
            _check_not_aligned(sample, path)
            lines = itertools.chain(io.StringIO(sample, newline=""), file)
            yield _parsed(lines, named[1] if named else _separator(sample), path)
    except (UnicodeError, LookupError) as error:
        remedy = "name its encoding, as in --encoding cp1252 or --encoding utf-16"
        raise ValueError(f"{path} is not text in {encoding.upper()} ({error}): {remedy}") from None
    finally:
        csv.field_size_limit(longest_cell)


def _open(path: Path) -> Any:
    return pa.input_stream(path, compression=_PACKINGS.get(path.suffix.lower()))


def _measure(path: Path) -> None:
    """One quick pass finds a damaged archive, or too much text, before any of it is kept."""
    size = lines = 0
    try:
        with _open(path) as stream:
            while size <= MAX_BYTES and (block := stream.read(BYTES_AT_ONCE)):
                size, lines = size + len(block), lines + block.count(b"\n")
    except OSError as error:
        raise ValueError(f"{path} is truncated or damaged ({error})") from None
    check_size(path, lines, 1, size)


def _check_not_aligned(sample: str, path: Path) -> None:
    """Spaces also stand within cells, so they are never taken for the separator."""
    lines = sample.strip().splitlines()[:20]
    widths = {len(line.split()) for line in lines[1:]}
    has_a_separator = not lines or any(separator in lines[0] for separator in SEPARATORS)
    if has_a_separator or len(widths) != 1 or not 1 < len(lines[0].split()) <= min(widths):
        return
    if all(re.search(r"(?:^| )-?\d*\.?\d+(?: |$)", line) for line in lines[1:]):
        raise ValueError(f"{path} seems to have spaces as its separator: save it with commas or tabs")


def _separator(sample: str) -> str:
    """The one under which the most rows have one width."""

    def regularity(separator: str) -> int:
        widths: collections.Counter[int] = collections.Counter()
        with contextlib.suppress(csv.Error):
            for row in itertools.islice(_reader(io.StringIO(sample, newline=""), separator), 200):
                widths[len(row)] += bool(row)
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        # One column of numbers with decimal commas has no comma in its header.
        return count if width > 1 and not (separator == "," and _is_one_column(sample)) else 0

    best = max(SEPARATORS, key=regularity)
    return best if regularity(best) else ";" if _is_one_column(sample) else max(SEPARATORS[::-1], key=sample.count)


def _is_one_column(sample: str) -> bool:
    return bool(re.fullmatch(r"[^,\n]+\n(?:-?[\d.]+(?:,\d+)?\s*?\n)*(?:-?[\d.]+(?:,\d+)?)?\s*", sample[:2000]))


def _reader(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, quotechar='"', skipinitialspace=True, strict=True)


def _parsed(lines: Iterator[str], separator: str, path: Path) -> Iterator[list[str]]:
    reader, done = _reader(lines, separator), 0
    try:
        for row in reader:
            done = reader.line_num
            yield row
    except csv.Error as error:
        rule = 'a cell that starts with a quote must end with one, and a quote inside it is written ""'
        raise ValueError(f"line {done + 1} of {path} cannot be read ({error}): {rule}") from None
