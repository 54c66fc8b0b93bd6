"""The shipped prior-fitted networks on real tables of 200 rows, and beside the exact Gaussian-process posterior."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from pgfit.modules.prior_fitted import priors

from . import small_baseline_models
from .accuracy import store
from .harness import Bench, Connection
from .public_tables import PublicTable
from .small_tables import CLASSIFICATION, REGRESSION, TRAINING_ROWS, cuts

_CUTS = 5
_GP_TASKS = 10
_OURS, _TRAINED, _FIRST, _COVERED = "prior-fitted", "trained network, first cut", "prior-fitted, first cut", "covered"
_COVERAGE = """
    SELECT avg((y BETWEEN madlib.predict_quantile('small', t, 0.05) AND madlib.predict_quantile('small', t, 0.95))::int)
    FROM test t"""


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        yield from classification(connection)
        yield from regression(connection)
        yield from gaussian_processes(connection)


def classification(connection: Connection) -> Iterator[str]:
    tables = {table.name: scores(connection, table) for table in CLASSIFICATION}
    yield from _lines("ROC AUC", tables)
    for baseline, margin in (("nearest neighbours", 0), ("tree", 0), ("forest", -0.01)):
        leads = np.array([own[_OURS] - own[baseline] for own in tables.values()])
        yield (
            f"ROC AUC beside {baseline}: {leads.mean():+.4f} ± {leads.std(ddof=1) / np.sqrt(len(leads)):.4f}, ahead on "
            f"{(leads > 0).sum()} of {len(leads)} (above {margin:g}: {'met' if leads.mean() > margin else 'MISSED'})"
        )


def regression(connection: Connection) -> Iterator[str]:
    tables = {table.name: scores(connection, table) for table in REGRESSION}
    yield from _lines("R²", tables)
    covered = np.array([own[_COVERED] for own in tables.values()])
    yield (
        f"90% intervals cover {covered.mean():.1%} of rows, from {covered.min():.1%} to {covered.max():.1%} by table "
        f"(85% to 95%: {'met' if 0.85 <= covered.mean() <= 0.95 else 'MISSED'})"
    )


def scores(connection: Connection, table: PublicTable) -> dict[str, float]:
    """Training takes so much longer than the rest that the default network is fitted on one cut only."""
    found: dict[str, list[float]] = defaultdict(list)
    for training, test in cuts(table.load(), _CUTS):
        store(connection, "training", training)
        store(connection, "test", test)
        if not found:
            found[_TRAINED].append(_measured(connection, table.task))
        found[_OURS].append(_measured(connection, table.task, architecture="prior_fitted"))
        if table.task == "regression":
            found[_COVERED].append(float(connection.value(_COVERAGE)))
        for baseline in small_baseline_models.MODELS:
            found[baseline].append(small_baseline_models.score(baseline, table.task, training, test))
    return {_FIRST: found[_OURS][0]} | {name: float(np.mean(own)) for name, own in found.items()}


def gaussian_processes(connection: Connection) -> Iterator[str]:
    """The exact posterior is told the length scale and the noise, which the network must infer."""
    random, known = np.random.default_rng(1), TRAINING_ROWS
    for columns in (1, 2, 3, 5):
        gaps = []
        for _ in range(_GP_TASKS):
            hyper = {name: _drawn(random, own.default) for name, own in priors.HYPERPARAMETERS["gp"].items()}
            x, (y,) = priors.gp(random, hyper, 2 * known, columns, 1)
            kernel = priors.gp_kernel(x, hyper["length_scale"])[:, :known]
            exact = kernel[known:] @ np.linalg.solve(kernel[:known] + hyper["noise"] ** 2 * np.eye(known), y[:known])
            frame = pd.DataFrame(x.T).add_prefix("x").assign(y=y)
            connection.fit("small", store(connection, "training", frame[:known]), "y", {}, architecture="prior_fitted")
            store(connection, "test", frame[known:].reset_index())
            ours = np.ravel(connection.rows("SELECT madlib.predict_value('small', t) FROM test t ORDER BY index"))
            gaps.append([_rms(ours - exact), _rms(ours - y[known:]), _rms(exact - y[known:])])
        gap, own, best = np.mean(gaps, axis=0)
        yield (
            f"gp prior of variance 1, {columns} columns: the mean is {gap:.3f} from the exact posterior's; "
            f"RMSE on new rows {own:.3f} and {best:.3f}"
        )


def _measured(connection: Connection, task: str, **named: str) -> float:
    connection.fit("small", "training", "y", {"keep_versions": 1}, task=task, **named)
    query = "SELECT value FROM madlib.evaluate('small', 'test') WHERE metric = %s"
    return connection.value(query, "r2" if task == "regression" else "roc_auc")


def _lines(metric: str, tables: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    means = pd.DataFrame(tables).mean(axis=1).to_dict()
    for name, own in {**tables, f"mean of {len(tables)} tables": means}.items():
        yield f"{metric} of {name}: {', '.join(f'{model} {value:.3f}' for model, value in own.items())}"


def _drawn(random: np.random.Generator, span: Mapping[str, float]) -> float:
    return float(np.exp(random.uniform(np.log(span["low"]), np.log(span["high"]))))


def _rms(values: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
