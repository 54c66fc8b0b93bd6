"""Fits anomaly models on columns of Python values. They need neither Keras nor a server."""

from pgfit.modules.anomaly.fit import fit
from pgfit.modules.data import Categorical, Field, Rows
from pgfit.modules.features.encoders.registry import feature_of


def rows_from(columns):
    """A list is a column of texts, and an array one of numbers or of arrays. A key is a name or a `Field`."""
    found = {}
    for name, values in columns.items():
        reading = "text" if isinstance(values, list) else "number" if values.ndim == 1 else "array"
        field = name if isinstance(name, Field) else Field(name, reading)
        found[field] = Categorical.of(values) if isinstance(values, list) else values.astype(float)
    return Rows(len(values), found)


def detector_of(columns, seed=0):
    rows = rows_from(columns)
    features = tuple(feature_of(name, reading, reading, None, False) for name, reading in rows.columns)
    return fit(rows, features, (), None, seed, None, print)
