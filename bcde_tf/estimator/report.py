"""What a fit chose, and whether it helped."""

from typing import Any

import pandas as pd


class Report(dict[str, Any]):
    """Plain values by name, which print as a few lines and a table. Losses are in nats, on the validation pairs."""

    def __str__(self) -> str:
        members = pd.DataFrame(self["members"])
        lines = [
            f"Validation loss of {(members['share'] > 0).sum()} members, mixed: {self['validation_loss']:.3f}",
            f"Of a linear-Gaussian model: {self['linear_loss']:.3f} "
            f"(standard error of the difference {self['lead_standard_error']:.3f})",
        ]
        if self["without_unpaired_loss"] is not None:
            lines.append(
                f"Of one member with the unpaired rows: {self['with_unpaired_loss']:.3f}, "
                f"and without them: {self['without_unpaired_loss']:.3f}"
            )
        return "\n".join([*lines, members.round(3).to_string(index=False)])

    __repr__ = __str__
