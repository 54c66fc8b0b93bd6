"""Compares pgfit with CatBoost on the task's written features, and on the entity's table, and with the best count."""

import json
import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import catboost
import duckdb
import numpy as np
import pandas as pd
from sklearn import isotonic, metrics

from ..harness import Bench, Connection
from .databases import copy
from .tasks import TASKS, Task

_RESAMPLES = 200


def run(bench: Bench) -> Iterator[str]:
    ratios, behind = [], 0
    for database, tasks in groupby(TASKS, lambda task: task.database):
        with bench.connect() as connection:
            database.load(duck := database.open(), connection, bench.folder)
            for task in tasks:
                training, test = examples(duck, task)
                guesses = baselines(duck, task, training, test)
                guesses["pgfit"] = fitted(duck, connection, task, bench.folder)
                line, ratio, met = compared(task, test, guesses)
                ratios, behind = [*ratios, ratio], behind + (not met)
                yield line
    mean = float(np.exp(np.log(ratios).mean()))
    yield (
        f"error over that of the written features: {mean:.3f} in the geometric mean "
        f"({'met' if mean < 1 else 'MISSED'}); behind by over two standard errors on {behind} of {len(ratios)} tasks"
    )


def examples(duck: duckdb.DuckDBPyConnection, task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    duck.execute(f"CREATE OR REPLACE TABLE examples AS {task.examples}")
    query = f"FROM examples LEFT JOIN ({task.features}) USING ({task.key}, as_of) WHERE as_of {{}} {task.split}"
    training, test = (duck.execute(f"{query.format(side)} ORDER BY {task.key}, as_of").df() for side in ("<", ">="))
    return training, test


def baselines(
    duck: duckdb.DuckDBPyConnection, task: Task, training: pd.DataFrame, test: pd.DataFrame
) -> dict[str, np.ndarray]:
    left_out = {task.key, "as_of", "y", "tailnum"}
    own = [name for name, *_ in duck.execute("DESCRIBE examples").fetchall() if name not in left_out]
    counts = [name for name in training if name.startswith("n_")]
    assert training.shape[1] - len(duck.execute("DESCRIBE examples").fetchall()) == 20

    def by_count(name: str, rows: pd.DataFrame) -> np.ndarray:
        curve = isotonic.IsotonicRegression(increasing="auto", out_of_bounds="clip")
        return curve.fit(training[name].fillna(0), training.y.astype(float)).predict(rows[name].fillna(0))

    best = min(counts, key=lambda name: _error(training.y.to_numpy(), by_count(name, training)))
    return {
        "written": _catboost(training, test, [name for name in training if name not in left_out]),
        "own table": _catboost(training, test, own),
        "one count": by_count(best, test),
    }


def fitted(duck: duckdb.DuckDBPyConnection, connection: Connection, task: Task, folder: Path) -> np.ndarray:
    """Fits on nothing from the split on, and returns the predictions for the test rows."""
    copy(duck, f"FROM examples WHERE as_of >= {task.split}", connection, "test", folder)
    if task.future:
        events, later = task.future[1], f"{task.event_time} >= {task.split}"
        connection.rows(f"CREATE TEMP TABLE later AS SELECT * FROM {events} WHERE {later}")
        connection.rows(f"DELETE FROM {events} WHERE {later}")
        connection.rows("SELECT madlib.fit_future(%s, %s, %s, %s, %s)", task.name, *task.future)
        connection.rows(f"INSERT INTO {events} TABLE later; DROP TABLE later")
    else:
        copy(
            duck, f"FROM examples WHERE as_of < {task.split} ORDER BY as_of, {task.key}", connection, "training", folder
        )
        connection.rows(
            "SELECT madlib.fit(%s, 'training', 'y', exclude_columns => %s, options => %s)",
            task.name,
            [task.key, *["tailnum"] * (task.key == "id")],
            json.dumps(task.options | {"as_of": "as_of"}),
        )
    connection.rows("DROP TABLE IF EXISTS scores")
    connection.rows("SELECT madlib.predict_table(%s, 'test', 'scores', %s)", task.name, [task.key, "as_of", "y"])
    score = "probability" if connection.value("SELECT pg_typeof(y) = 'bool'::regtype FROM scores") else "prediction"
    key = f'{task.key} COLLATE "C"' if task.key in ("player", "tailnum") else task.key
    return np.array(connection.rows(f"SELECT {score}::float8 FROM scores ORDER BY {key}, as_of")).ravel()


def compared(task: Task, test: pd.DataFrame, guesses: dict[str, np.ndarray]) -> tuple[str, float, bool]:
    """The standard error is that of the paired difference, from resampling whole entities, or days of flights."""
    actual, random = test.y.to_numpy(), np.random.default_rng(0)
    groups = pd.factorize(test.as_of.dt.date if task.key == "id" else test[task.key])[0]
    weights = (random.poisson(size=groups.max() + 1)[groups] for _ in range(_RESAMPLES))
    spread = np.std([_error(actual, guesses["pgfit"], w) - _error(actual, guesses["written"], w) for w in weights])
    errors = {name: _error(actual, guess) for name, guess in guesses.items()}
    classes, met = actual.dtype == bool, errors["pgfit"] - errors["written"] <= 2 * spread
    shown = ", ".join(f"{name} {1 - error if classes else error:.4f}" for name, error in errors.items())
    line = f"{task.name}, {len(test)} rows, {'AUC' if classes else 'RMSE'}: {shown}; standard error {spread:.4f}"
    return f"{line} ({'met' if met else 'MISSED'})", errors["pgfit"] / errors["written"], met


def _error(actual: np.ndarray, guess: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Returns one less the AUC, or the RMSE."""
    if actual.dtype == bool:
        return 1 - metrics.roc_auc_score(actual, guess, sample_weight=weights)
    return metrics.root_mean_squared_error(actual, guess, sample_weight=weights)


def _catboost(training: pd.DataFrame, test: pd.DataFrame, columns: list[str]) -> np.ndarray:
    texts = list(training[columns].select_dtypes(exclude="number"))
    types = dict.fromkeys(columns, float) | dict.fromkeys(texts, object)
    known, new = (rows[columns].astype(types).fillna(dict.fromkeys(texts, "NULL")) for rows in (training, test))
    kind = catboost.CatBoostClassifier if training.y.dtype == bool else catboost.CatBoostRegressor
    model = kind(
        cat_features=texts, verbose=False, allow_writing_files=False, thread_count=len(os.sched_getaffinity(0))
    ).fit(known, training.y.astype(float))
    return model.predict_proba(new)[:, 1] if training.y.dtype == bool else model.predict(new)
