"""The real tables of the anomaly benchmark. Each has a rare class, whose column is held back as the truth.

The detector's settings may be chosen on `TUNING` only. `UNTOUCHED` was listed before any of them was scored.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .public_tables import PublicTable

_MOST_ROWS = 10_000
# A class with more than the first share of the rows is thinned to the second.
_RARE, _THINNED = 0.15, 0.05


class RareClass(NamedTuple):
    package: str
    name: str
    column: str
    label: str
    dropped: tuple[str, ...] = ()

    def load(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Returns the features, and marks the rows of the rare class."""
        frame = PublicTable(self.package, self.name, self.column, "classification", self.dropped).load()[:_MOST_ROWS]
        rare = (frame.pop("y") == self.label).to_numpy()
        if rare.mean() > _RARE:
            kept = ~rare | (rare.cumsum() <= (~rare).sum() * _THINNED / (1 - _THINNED))
            frame, rare = frame[kept].reset_index(drop=True), rare[kept]
        return frame, rare


TUNING = (
    RareClass("sklearn", "wine", "target", "0"),
    RareClass("MASS", "Pima.tr2", "type", "Yes"),
    RareClass("palmerpenguins", "penguins", "species", "Chinstrap", ("year",)),
    RareClass("ISLR", "College", "Private", "No"),
    RareClass("modeldata", "attrition", "Attrition", "Yes"),
    RareClass("modeldata", "credit_data", "Status", "bad"),
    RareClass("modeldata", "cells", "class", "WS", ("case",)),
    RareClass("modeldata", "wa_churn", "churn", "Yes"),
    RareClass("modeldata", "stackoverflow", "Remote", "Remote"),
    RareClass("DAAG", "spam7", "yesno", "y"),
    RareClass("ggplot2", "diamonds", "cut", "Fair"),
    RareClass("AER", "HMDA", "deny", "yes"),
)
UNTOUCHED = (
    RareClass("sklearn", "breast_cancer", "target", "0"),
    RareClass("sklearn", "digits", "target", "8"),
    RareClass("MASS", "biopsy", "class", "malignant", ("ID",)),
    RareClass("MASS", "fgl", "type", "Tabl"),
    RareClass("ISLR", "Default", "default", "Yes"),
    RareClass("ISLR", "Caravan", "Purchase", "Yes"),
    RareClass("modeldata", "lending_club", "Class", "bad"),
    RareClass("modeldata", "mlc_churn", "churn", "yes"),
    RareClass("modeldata", "hpc_data", "class", "L"),
    RareClass("openintro", "email", "spam", "1", ("time",)),
    RareClass("openintro", "births14", "lowbirthweight", "low", ("weight",)),
    RareClass("AER", "CreditCard", "card", "no"),
)
