"""A fitted estimator to and from the Keras model that its file holds."""

import json
from typing import Any, NamedTuple

from bcde_tf.estimator.storage import migration, packing
from bcde_tf.models.ensemble import Ensemble
from bcde_tf.predictive.mixture import Mixture


class Fitted(NamedTuple):
    """All that a file holds.

    Attributes:
        series: Whether y was a pandas series.
        params: Those of the estimator that are plain values.
    """

    mixture: Mixture
    series: bool
    report: dict[str, Any]
    params: dict[str, Any]


def as_ensemble(fitted: Fitted) -> Ensemble:
    models, arrays, description = packing.pack(fitted.mixture)
    notes = {**description, "series": fitted.series, "report": fitted.report, "params": fitted.params}
    return Ensemble.of(models, arrays, json.dumps(notes))


def from_ensemble(ensemble: Ensemble) -> Fitted:
    models, arrays, notes = list(ensemble.members), list(ensemble.arrays()), json.loads(ensemble.notes)
    config = json.loads(ensemble.origin)
    if config["format_version"] == 2:
        mixture = migration.mixture_of_format_2(models, arrays, notes, config)
    else:
        description = migration.description_of_format_3(notes, arrays) if config["format_version"] == 3 else notes
        mixture = packing.unpack(packing.Packed(models, arrays, description))
    return Fitted(mixture, notes["series"], migration.complete_report(notes["report"]), notes["params"])
