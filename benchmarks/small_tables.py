"""The real tables of the prior-fitted networks' benchmark. Neither the priors nor the network may be chosen on them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .public_tables import PublicTable

TRAINING_ROWS = 200
_MOST_TEST_ROWS = 500

CLASSIFICATION = tuple(
    PublicTable(package, name, target, "classification", tuple(dropped))
    for package, name, target, *dropped in (
        ("sklearn", "breast_cancer", "target"),
        ("MASS", "Pima.tr2", "type"),
        ("MASS", "biopsy", "class", "ID"),
        ("ISLR", "OJ", "Purchase"),
        ("ISLR", "College", "Private"),
        ("carData", "Mroz", "lfp", "lwg"),
        ("carData", "TitanicSurvival", "survived"),
        ("carData", "Chile", "vote"),
        ("modeldata", "attrition", "Attrition"),
        ("modeldata", "credit_data", "Status"),
        ("modeldata", "mlc_churn", "churn"),
        ("modeldata", "hpc_data", "class"),
    )
)
REGRESSION = tuple(
    PublicTable(package, name, target, "regression", tuple(dropped))
    for package, name, target, *dropped in (
        ("sklearn", "diabetes", "target"),
        ("ISLR", "Auto", "mpg", "name"),
        ("ISLR", "Carseats", "Sales"),
        ("ISLR", "Wage", "wage", "logwage"),
        ("modeldata", "concrete", "compressive_strength"),
        ("modeldata", "Sacramento", "price"),
        ("carData", "Salaries", "salary"),
        ("datasets", "quakes", "mag"),
        ("openintro", "births14", "weight", "lowbirthweight"),
        ("ggplot2", "diamonds", "price"),
    )
)


def cuts(frame: pd.DataFrame, count: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yields training rows, and test rows of the classes that occur among those."""
    for seed in range(count):
        shuffled = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
        training, test = shuffled[:TRAINING_ROWS], shuffled[TRAINING_ROWS:][:_MOST_TEST_ROWS]
        yield training, test if pd.api.types.is_float_dtype(frame["y"]) else test[test["y"].isin(training["y"])]
