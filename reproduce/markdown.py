"""Tables in Markdown."""

from collections.abc import Iterable, Sequence


def markdown_grid(lines: Iterable[Sequence[str]]) -> str:
    heading, *rows = lines
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
