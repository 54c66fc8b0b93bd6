"""The default model's log loss or RMSE on real tables, beside CatBoost, HistGradientBoosting and a linear model."""

import io
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from . import baseline_models
from .harness import Bench, Connection
from .public_tables import TUNING, UNTOUCHED, PublicTable, splits

# Each model's error on each split of one table.
Errors = Mapping[str, Sequence[float]]

_SHARE_OF_WINS = 0.8
_MOST_BEHIND = 1.1


def store(connection: Connection, name: str, frame: pd.DataFrame) -> str:
    types = ["float8" if pd.api.types.is_numeric_dtype(frame[column]) else "text" for column in frame]
    columns = ", ".join(f'"{column}" {type}' for column, type in zip(frame, types, strict=True))
    connection.rows(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
    connection.copy(f"COPY {name} FROM STDIN (FORMAT csv)", io.StringIO(frame.to_csv(index=False, header=False)))
    return name


def our_errors(connection: Connection, table: PublicTable) -> Iterator[float]:
    metric = "rmse" if table.task == "regression" else "log_loss"
    for training, test in splits(table.load()):
        connection.fit(table.name, store(connection, "training", training), "y", {}, task=table.task)
        query = "SELECT value FROM madlib.evaluate(%s, %s) WHERE metric = %s"
        yield connection.value(query, table.name, store(connection, "test", test), metric)


def baseline_errors(baseline: str, table: PublicTable) -> Iterator[float]:
    for training, test in splits(table.load()):
        yield baseline_models.error(baseline_models.fitted(baseline, table.task, training), table.task, test)


def ratio(errors: Errors, baseline: str) -> tuple[float, float]:
    """Returns our mean error as a multiple of the baseline's, and its standard error from the differences by split."""
    ours, theirs = np.array(errors["pgfit"]), np.array(errors[baseline])
    return ours.mean() / theirs.mean(), _standard_error(ours - theirs) / theirs.mean()


def describe(name: str, errors: Errors) -> str:
    means = ", ".join(f"{model} {np.mean(own):.4g} ± {_standard_error(own):.2g}" for model, own in errors.items())
    ratios = (f"{baseline} {{:.3f}} ± {{:.3f}}".format(*ratio(errors, baseline)) for baseline in baseline_models.MODELS)
    return f"{name}: {means}; as a multiple of {', '.join(ratios)}"


def summarise(tables: Mapping[str, Errors]) -> Iterator[str]:
    for baseline in baseline_models.MODELS:
        ratios, deviations = np.array([ratio(errors, baseline) for errors in tables.values()]).T
        mean, wins = np.exp(np.log(ratios).mean()), int((ratios < 1).sum())
        deviation = mean * np.linalg.norm(deviations / ratios) / len(ratios)
        targets = {
            "CatBoost": f" (target below 1: {_met(mean < 1)})",
            "HistGradientBoosting": f" (target four in five: {_met(wins >= _SHARE_OF_WINS * len(ratios))})",
        }
        yield (
            f"{mean:.3f} ± {deviation:.3f} of {baseline} in the geometric mean, "
            f"and better on {wins} of {len(ratios)} tables{targets.get(baseline, '')}"
        )
    to_best = {
        name: max(ratio(errors, baseline) for baseline in baseline_models.MODELS) for name, errors in tables.items()
    }
    behind = [name for name, (value, deviation) in to_best.items() if value > _MOST_BEHIND + 2 * deviation]
    yield f"over 10% and two standard errors behind the best: {', '.join(behind) or 'none'} ({_met(not behind)})"


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        for half, tables in (("tuning", TUNING), ("untouched", UNTOUCHED)):
            results = {}
            for table in tables:
                errors = {"pgfit": list(our_errors(connection, table))}
                results[table.name] = errors | {
                    baseline: list(baseline_errors(baseline, table)) for baseline in baseline_models.MODELS
                }
                yield describe(table.name, results[table.name])
            yield from (f"{half} half: {line}" for line in summarise(results))


def _standard_error(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def _met(holds: bool) -> str:
    return "met" if holds else "MISSED"
