"""A fit's report, as its user reads it. A pickled estimator names this module."""

from typing import Any

import pandas as pd

HARDER = 1.25
"""Neighbouring rows depend on each other if blocks of them have this many times the error of shuffled ones."""
ROWS_TO_TELL = 60
LEAST_LEAD = 0.01
"""In nats."""
MAX_SHOWN = 20


class Report(dict[str, Any]):
    """Plain values by name, which print as a few lines and two tables. Losses are in nats, on left-out pairs."""

    def __str__(self) -> str:
        dependence = self.dependence()
        return f"{self.figures()}\n{dependence}" if dependence else self.figures()

    __repr__ = __str__

    def figures(self) -> str:
        lines = self._of_targets() if self["targets"] else []
        lines.append(f"Left-out loss: {self['validation_loss']:.3f}")
        lines.append(
            f"Of a linear-Gaussian model: {self['linear_loss']:.3f} "
            f"(standard error of the difference {self['lead_standard_error']:.3f})"
        )
        if self["without_unpaired_loss"] is not None:
            lines.append(
                f"Of one BCDE with the unpaired rows: {self['with_unpaired_loss']:.3f}, "
                f"and without them: {self['without_unpaired_loss']:.3f}"
            )
        lines.append(pd.DataFrame(self["members"]).round(3).to_string(index=False, na_rep=""))
        return "\n".join(lines)

    def _of_targets(self) -> list[str]:
        rows = {
            name: {
                "error": f"{figures['error']:.4g}",
                "90% covers": f"{figures['coverage']:.0%}",
                "best cheap model": figures["cheap_model"],
                "its error": f"{figures['cheap_error']:.4g}",
                "its 90% covers": f"{figures['cheap_coverage']:.0%}",
                "unpaired rows": figures["unpaired_rows"] or "not tried",
            }
            for name, figures in list(self["targets"].items())[:MAX_SHOWN]
        }
        lines = [f"Judged on {self['judged']}: {self['rows']['validation pairs']:,} pairs, each left out of training."]
        lines.append(pd.DataFrame.from_dict(rows, "index").to_string())
        if len(self["targets"]) > len(rows):
            lines.append(f"and {len(self['targets']) - len(rows):,} more targets")
        return lines

    def dependence(self) -> str | None:
        """What to tell the user if the rows seem not to be independent."""
        ratio = self["neighbour_penalty"]
        if ratio is None or ratio < HARDER or self["rows"]["pairs"] < ROWS_TO_TELL:
            return None
        return (
            f"Blocks of neighbouring rows have {ratio:.1f} times the error of shuffled ones. So these figures and the "
            "intervals are too good for new subjects or later times. Name the subjects with --group (groups= in "
            "Python), or the time with --time (times=). If the table is only sorted by a column, all is well."
        )

    def linear_lead(self) -> str | None:
        """What to tell the user if ridge regression is clearly better."""
        if self["linear_loss"] >= self["validation_loss"] - max(2 * self["lead_standard_error"], LEAST_LEAD):
            return None
        losses = f"{self['linear_loss']:.3f}, and the estimator's {self['validation_loss']:.3f}"
        return f"A linear-Gaussian model wins: its left-out loss is {losses}"
