"""`task => 'anomaly'` against Isolation Forest and the distance to the nearest neighbours, on real tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import pgfit

from . import anomaly_tables
from .harness import Bench

_FORESTS = 5


def run(bench: Bench) -> Iterator[str]:
    with pgfit.connect(bench.dsn, progress=False) as db:
        for title, tables in ("tuning", anomaly_tables.TUNING), ("untouched", anomaly_tables.UNTOUCHED):
            areas = []
            for table in tables:
                frame, rare = table.load()
                db.load(frame, source := f"odd_{title}_{len(areas)}")
                db.query("SELECT madlib.fit(%s, %s, NULL, task => 'anomaly')", [table.name, source])
                ours = roc_auc_score(rare, db.predict(table.name, frame)["prediction"])
                areas.append(pd.Series({"pgfit": ours} | _baselines(frame, rare)))
                yield f"{table.name}, {len(frame)} rows, {rare.mean():.1%} rare: {_shown(areas[-1])}"
            means = pd.DataFrame(areas).mean()
            yield f"mean AUC, {title}: {_shown(means)}: {'met' if means.idxmax() == 'pgfit' else 'MISSED'}"


def _baselines(frame: pd.DataFrame, rare: np.ndarray) -> dict[str, float]:
    """Numbers are imputed by their median and standardised, and categories are one-hot."""
    numbers = frame.select_dtypes(float).fillna(frame.median(numeric_only=True))
    frame = frame.fillna({name: "NULL" for name in frame if name not in numbers})
    values = pd.get_dummies(frame.assign(**((numbers - numbers.mean()) / numbers.std()).fillna(0))).to_numpy(float)
    forests = [-IsolationForest(random_state=seed).fit(values).score_samples(values) for seed in range(_FORESTS)]
    distances = NearestNeighbors(n_neighbors=20).fit(values).kneighbors()[0]
    return {
        "Isolation Forest": float(np.mean([roc_auc_score(rare, scores) for scores in forests])),
        **{f"{k}th neighbour": roc_auc_score(rare, distances[:, k - 1]) for k in (5, 20)},
    }


def _shown(areas: pd.Series) -> str:
    return ", ".join(f"{name} {area:.3f}" for name, area in areas.items())
