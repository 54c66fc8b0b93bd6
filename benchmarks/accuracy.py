"""The default model's log loss or RMSE on real tables, beside CatBoost, HistGradientBoosting and a linear model."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from . import baseline_models
from .harness import Bench, Connection
from .public_tables import LARGE, TUNING, UNTOUCHED, PublicTable, splits

SHARES = (0.05, 0.5, 0.95)
_OF_CATBOOST = 0.975
_MOST_BEHIND = 1.05


@dataclass(frozen=True)
class Result:
    """Each model's loss on every test row of a table, and the error that `fit` itself reported."""

    table: PublicTable
    rows: int
    losses: dict[str, np.ndarray]
    reported: float

    def error(self, model: str) -> float:
        return float(self.losses[model].mean() ** self._power)

    def ratio(self, baseline: str) -> tuple[float, float]:
        """Returns our error as a multiple of the baseline's, and its standard error from the differences by row."""
        ours, theirs = self.losses["pgfit"], self.losses[baseline]
        ratio, differences = self.error("pgfit") / self.error(baseline), ours / ours.mean() - theirs / theirs.mean()
        return ratio, float(ratio * self._power * differences.std() / np.sqrt(len(ours)))

    def __str__(self) -> str:
        ratios = (f"{name} {{:.3f}} ± {{:.3f}}".format(*self.ratio(name)) for name in baseline_models.MODELS)
        error = f"{self.error('pgfit'):.4g} (reported {self.reported:.4g})"
        return f"{self.table.name}, {self.rows} rows: {error}; as a multiple of {', '.join(ratios)}"

    @property
    def _power(self) -> float:
        return 0.5 if self.table.task == "regression" else 1


def store(connection: Connection, name: str, frame: pd.DataFrame) -> str:
    types = ["float8" if pd.api.types.is_numeric_dtype(frame[column]) else "text" for column in frame]
    columns = ", ".join(f'"{column}" {type}' for column, type in zip(frame, types, strict=True))
    connection.rows(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
    connection.copy(f"COPY {name} FROM STDIN (FORMAT csv)", io.StringIO(frame.to_csv(index=False, header=False)))
    return name


def baseline_losses(baseline: str, table: PublicTable, training: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    def compute() -> np.ndarray:
        return baseline_models.losses(baseline_models.fitted(baseline, table.task, training), table.task, test)

    return baseline_models.cached(f"{table.name}-{baseline}", (training, test), compute)


def baseline_quantiles(table: PublicTable, training: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    compute = partial(baseline_models.quantiles, training, test, SHARES)
    return baseline_models.cached(f"{table.name}-quantiles", (training, test), compute)


def measure(connection: Connection, table: PublicTable) -> tuple[Result, str | None]:
    """Returns the result and, for a regression, a line about its quantiles."""
    frame, regression = table.load(), table.task == "regression"
    pairs, reported, scored = list(splits(frame)), [], []
    for training, test in pairs:
        fitted = connection.fit(table.name, store(connection, "training", training), "y", {}, task=table.task)
        reported.append(fitted["metrics"]["rmse" if regression else "log_loss"])
        store(connection, "test", test.assign(place=range(len(test))))
        scored += _scored(connection, f"{table.name}@{fitted['version']}", regression=regression)
    scores, actual = np.array(scored), np.concatenate([test["y"] for _, test in pairs])
    losses = {"pgfit": np.square(scores[:, 0] - actual) if regression else -np.log(scores[:, 0].clip(1e-15))}
    for baseline in baseline_models.MODELS:
        losses[baseline] = np.concatenate([baseline_losses(baseline, table, *pair) for pair in pairs])
    result = Result(table, len(frame), losses, float(np.mean(reported)))
    if not regression:
        return result, None
    # CatBoost's quantile model takes several times as long as its other one.
    theirs = np.concatenate([baseline_quantiles(table, *pair) for pair in pairs]) if len(frame) < LARGE else None
    return result, f"{table.name}: {describe_quantiles(actual, scores[:, 0], scores[:, 1:], theirs)}"


def describe_quantiles(actual: np.ndarray, predicted: np.ndarray, ours: np.ndarray, theirs: np.ndarray | None) -> str:
    def pinball(quantiles: np.ndarray) -> float:
        above = actual[:, None] - quantiles
        return float((above * (np.array(SHARES) - (above < 0))).mean())

    covered, low = (ours[:, 0] <= actual) & (actual <= ours[:, -1]), predicted < np.median(predicted)
    line = (
        f"the 90% interval covers {covered[low].mean():.1%} of the low half and {covered[~low].mean():.1%} of the high"
    )
    return line if theirs is None else f"{line}; pinball loss {pinball(ours) / pinball(theirs):.3f} of CatBoost's"


def summarise(results: Sequence[Result]) -> Iterator[str]:
    for baseline in baseline_models.MODELS:
        yield _geometric_mean(results, baseline, "all tables", _OF_CATBOOST if baseline == "CatBoost" else None)
    yield _geometric_mean([result for result in results if result.rows > LARGE], "CatBoost", "the large tables", 1)
    to_best = {result.table.name: max(map(result.ratio, baseline_models.MODELS)) for result in results}
    behind = [name for name, (value, deviation) in to_best.items() if value > _MOST_BEHIND + 2 * deviation]
    yield f"over 5% and two standard errors behind the best: {', '.join(behind) or 'none'} ({_met(not behind)})"


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        for half, tables in (("tuning", TUNING), ("untouched", UNTOUCHED)):
            results = []
            for table in tables:
                result, quantiles = measure(connection, table)
                results.append(result)
                yield from filter(None, (str(result), quantiles))
            yield from (f"{half} half: {line}" for line in summarise(results))


def _scored(connection: Connection, version: str, *, regression: bool) -> list[tuple[float, ...]]:
    """Returns each test row's value and quantiles, or the probability of its class."""
    if not regression:
        return connection.rows("SELECT madlib.predict_proba(%s, test, y) FROM test ORDER BY place", version)
    connection.rows("DROP TABLE IF EXISTS scored")
    options = f'{{"quantiles": {list(SHARES)}}}'
    connection.rows("SELECT madlib.predict_table(%s, 'test', 'scored', ARRAY['place'], %s)", version, options)
    return connection.rows("SELECT prediction, quantile_05, quantile_50, quantile_95 FROM scored ORDER BY place")


def _geometric_mean(results: Sequence[Result], baseline: str, which: str, goal: float | None) -> str:
    ratios, deviations = np.array([result.ratio(baseline) for result in results]).T
    mean = np.exp(np.log(ratios).mean())
    deviation = mean * np.linalg.norm(deviations / ratios) / len(ratios)
    line = f"{mean:.3f} ± {deviation:.3f} of {baseline} on {which}, better on {(ratios < 1).sum()} of {len(ratios)}"
    return f"{line} (goal {goal:g}: {_met(mean <= goal)})" if goal else line


def _met(holds: bool) -> str:
    return "met" if holds else "MISSED"
