"""Default CatBoost, default HistGradientBoosting and a linear model, on frames whose last column is the target."""

import hashlib
import os
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing

_MANY_CATEGORIES = 1000


def _catboost(classes: bool, texts: pd.DataFrame) -> Any:
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    return kind(cat_features=list(texts), verbose=False, allow_writing_files=False)


def _hist_gradient_boosting(classes: bool, texts: pd.DataFrame) -> Any:
    kind = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    codes = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=255)
    return pipeline.make_pipeline(
        compose.make_column_transformer((codes, list(texts)), remainder="passthrough"),
        kind(categorical_features=list(range(texts.shape[1])) or None, random_state=0),
    )


def _linear(classes: bool, texts: pd.DataFrame) -> Any:
    numbers = pipeline.make_pipeline(
        impute.SimpleImputer(strategy="median", add_indicator=True), preprocessing.StandardScaler()
    )
    sparse = bool(texts.nunique().sum() > _MANY_CATEGORIES)
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=sparse)
    # Leaving out one row at a time takes a dense matrix.
    ridge = (
        linear_model.RidgeCV(np.logspace(-1, 2, 7), cv=3) if sparse else linear_model.RidgeCV(np.logspace(-3, 3, 13))
    )
    return pipeline.make_pipeline(
        compose.make_column_transformer((one_hot, list(texts)), remainder=numbers, sparse_threshold=1),
        linear_model.LogisticRegression(max_iter=2000) if classes else ridge,
    )


MODELS = {"CatBoost": _catboost, "HistGradientBoosting": _hist_gradient_boosting, "linear": _linear}


def fitted(baseline: str, task: str, training: pd.DataFrame) -> Any:
    features = _features(training)
    texts = features.select_dtypes(exclude="number")
    return MODELS[baseline](task == "classification", texts).fit(features, training["y"].to_numpy())


def losses(model: Any, task: str, test: pd.DataFrame) -> np.ndarray:
    """Returns each row's log loss or squared error."""
    actual = test["y"].to_numpy()
    if task == "regression":
        return np.square(model.predict(_features(test)) - actual)
    chances = (model.predict_proba(_features(test)) * (actual[:, None] == model.classes_)).sum(axis=1)
    return -np.log(np.maximum(chances, 1e-15))


def quantiles(training: pd.DataFrame, test: pd.DataFrame, shares: Sequence[float]) -> np.ndarray:
    """Returns what CatBoost's quantile model predicts, with a column for each share."""
    features, loss = _features(training), f"MultiQuantile:alpha={','.join(map(str, shares))}"
    model = _catboost(False, features.select_dtypes(exclude="number")).set_params(loss_function=loss)
    return model.fit(features, training["y"].to_numpy()).predict(_features(test))


def cached(name: str, frames: Sequence[pd.DataFrame], compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Computes a baseline's result once for these rows and these releases of the libraries."""
    rows = [pd.util.hash_pandas_object(frame).sum() for frame in frames]
    key = hashlib.sha256(f"{rows} {catboost.__version__} {version('scikit-learn')}".encode()).hexdigest()[:16]
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgfit-benchmarks" / f"{name}-{key}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.load(path)


def _features(frame: pd.DataFrame) -> pd.DataFrame:
    """A missing text becomes a category of its own, since CatBoost takes no NULL there."""
    features = frame.drop(columns="y")
    return features.fillna(dict.fromkeys(features.select_dtypes(exclude="number"), "NULL"))
