"""Bins a drifted column's recorded and present values alike, so that the page can set them side by side."""

import datetime as dt
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..data import Array, Reading
from ..evaluation.background import Groups
from ..evaluation.drift.comparison import Drift
from ..evaluation.drift.distances import finite_groups, is_known

_MOST_CATEGORIES = 8
_CUTS = np.arange(1, 5) / 5
_LEAST_SHARE = 0.1


class Bin(NamedTuple):
    """The share of the rows at the fit, and now. A label that `is_value` is the user's own text."""

    label: str
    trained: float
    found: float
    is_value: bool = False


def bins(drift: Drift, reading: Reading) -> list[Bin]:
    nulls = Bin("NULL", drift.trained_null_share or 0, drift.null_share or 0)
    found = [Bin("not NULL", 1 - nulls.trained, 1 - nulls.found)]
    if drift.values and isinstance(values := drift.values[1], Counter):
        found = _categories(Counter(dict(drift.values[0])), values, nulls)
    elif drift.values and isinstance(values, np.ndarray):
        found = _numbers(drift.values[0], values[np.isfinite(values)], nulls, reading)
    return [own for own in (*found, nulls) if max(own.trained, own.found) > 1e-9]


def _categories(recorded: Counter[Any], found: Counter[Any], nulls: Bin) -> list[Bin]:
    def shares(values: list[Any]) -> Array:
        return np.array([sum(own[value] for value in values) / own.total() for own in (recorded, found)])

    known = [value for value in recorded + found if is_known(value)]
    known.sort(key=lambda value: -shares([value]).max())
    unknown = 1 - shares(known) - (nulls.trained, nulls.found)
    return [
        *(Bin(_text(value), *shares([value]))._replace(is_value=True) for value in known[:_MOST_CATEGORIES]),
        Bin("other known values", *shares(known[_MOST_CATEGORIES:])),
        Bin("unknown values", *unknown.clip(0)),
    ]


def _numbers(recorded: Groups, values: Array, nulls: Bin, reading: Reading) -> list[Bin]:
    """Cuts at the quantiles of both sides, so that each shows its shape even where they do not overlap."""
    means, sizes = finite_groups(recorded)
    sides, cuts = [own for own in (means, values) if len(own)], [-np.inf]
    for cut in sorted(float(cut) for own in sides for cut in np.quantile(own, _CUTS, method="higher")):
        if max(np.mean((own >= cuts[-1]) & (own < cut)) for own in sides) >= _LEAST_SHARE:
            cuts.append(cut)
    # Where nearly all rows have the lowest value, the others are told apart.
    cuts = cuts[1:] or sorted({float(np.median(own[own > own.min()])) for own in sides if np.ptp(own)})
    # Cuts are as round as they can be and still differ.
    rounded = (sorted({float(f"{cut:.{digits}g}") for cut in cuts}) for digits in range(2, 16))
    edges = [0.5] if reading == "boolean" else next((own for own in rounded if len(own) == len(cuts)), [])
    names = [_shown(edge, reading) for edge in edges]
    labels = (
        [f"below {names[0]}", *(f"{a} to {b}" for a, b in pairwise(names)), f"from {names[-1]}"]
        if names
        else ["not NULL"]
    )
    # The mean of equal values may be just below them.
    trained = np.bincount(np.searchsorted(edges, means + abs(means) * 1e-9, "right"), sizes, len(labels))
    found = np.bincount(np.searchsorted(edges, values, "right"), minlength=len(labels))
    shares = (own / max(own.sum(), 1) * (1 - null) for own, null in ((trained, nulls.trained), (found, nulls.found)))
    return [Bin(*own) for own in zip(["false", "true"] if reading == "boolean" else labels, *shares, strict=True)]


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _shown(edge: float, reading: Reading) -> str:
    if reading == "datetime" and -6e10 < edge < 2e11:
        return (dt.date(1970, 1, 1) + dt.timedelta(seconds=edge)).isoformat()
    return f"{edge:,.15g}"
