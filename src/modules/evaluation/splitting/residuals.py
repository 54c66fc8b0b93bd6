"""A survey's target as numbers, and what a simple model leaves of it. Whatever predicts that rest can flatter."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...data import Array
from .survey import SurveyColumn

_MOST_TERMS = 80
_ROWS_PER_TERM = 20
_COMMONEST = 8


def responses(values: Array, classes: int) -> Array:
    """Returns a few centred columns: the value, or a code of the class."""
    if classes:
        codes = (
            np.eye(classes) if classes <= _COMMONEST else np.random.default_rng(0).normal(size=(classes, _COMMONEST))
        )
        coded = codes[values, int(classes == 2) :]
        return np.asarray(coded - coded.mean(axis=0))
    clipped = _standardised(values)
    if abs(np.mean(clipped**3)) > 2:
        clipped = _standardised(SurveyColumn.of(values).ranks)
    return clipped[:, None]


def residuals(response: Array, columns: Sequence[SurveyColumn]) -> Array:
    """Fits an additive model, which has too few terms to learn any row by heart."""
    if not (terms := [term.astype(np.float32) for column in columns for term in _terms(column)]):
        return response
    design, narrow = np.array(terms), response.astype(np.float32)
    design -= design.mean(axis=1, keepdims=True)
    design /= np.maximum(np.sqrt(np.einsum("ij,ij->i", design, design)), 1e-6)[:, None]
    strongest = np.argsort(-np.square(design @ narrow).sum(axis=1), kind="stable")
    design = design[strongest[: min(len(response) // _ROWS_PER_TERM, _MOST_TERMS)]]
    weights = np.linalg.solve(design @ design.T + 1e-3 * np.eye(len(design)), design @ narrow)
    return np.asarray(response - design.T @ weights.astype(np.float32))


def _terms(column: SurveyColumn) -> Iterator[Array]:
    if column.numeric and len(column.counts) > _COMMONEST:
        yield _standardised(column.numbers)
        yield from (np.maximum(column.ranks, knot) for knot in (-0.25, 0, 0.25))
        yield np.isnan(column.numbers)
    else:
        yield from (column.codes == code for code in np.argsort(-column.counts, kind="stable")[:_COMMONEST])


def _standardised(values: Array) -> Array:
    if not len(known := values[~np.isnan(values)].clip(-1e100, 1e100)):
        return np.zeros(len(values))
    clipped = values.clip(*np.quantile(known, [0.005, 0.995]))
    centred = np.nan_to_num(clipped - np.nanmean(clipped))
    return np.asarray(centred / (centred.std() or 1))
