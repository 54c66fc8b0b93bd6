"""Default CatBoost, default HistGradientBoosting and a linear model, on frames whose last column is the target."""

from typing import Any

import catboost
import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing


def _catboost(classes: bool, texts: list[str]) -> Any:
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    return kind(cat_features=texts, verbose=False, allow_writing_files=False)


def _hist_gradient_boosting(classes: bool, texts: list[str]) -> Any:
    kind = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    codes = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=255)
    return pipeline.make_pipeline(
        compose.make_column_transformer((codes, texts), remainder="passthrough"),
        kind(categorical_features=list(range(len(texts))) or None, random_state=0),
    )


def _linear(classes: bool, texts: list[str]) -> Any:
    numbers = pipeline.make_pipeline(
        impute.SimpleImputer(strategy="median", add_indicator=True), preprocessing.StandardScaler()
    )
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return pipeline.make_pipeline(
        compose.make_column_transformer((one_hot, texts), remainder=numbers),
        linear_model.LogisticRegression(max_iter=2000) if classes else linear_model.RidgeCV(np.logspace(-3, 3, 13)),
    )


MODELS = {"CatBoost": _catboost, "HistGradientBoosting": _hist_gradient_boosting, "linear": _linear}


def fitted(baseline: str, task: str, training: pd.DataFrame) -> Any:
    features = _features(training)
    texts = list(features.select_dtypes(exclude="number"))
    return MODELS[baseline](task == "classification", texts).fit(features, training["y"].to_numpy())


def error(model: Any, task: str, test: pd.DataFrame) -> float:
    """Returns the log loss or the RMSE."""
    actual = test["y"].to_numpy()
    if task == "regression":
        return float(np.sqrt(np.mean((model.predict(_features(test)) - actual) ** 2)))
    chances = (model.predict_proba(_features(test)) * (actual[:, None] == model.classes_)).sum(axis=1)
    return float(-np.log(np.maximum(chances, 1e-15)).mean())


def _features(frame: pd.DataFrame) -> pd.DataFrame:
    """A missing text becomes a category of its own, since CatBoost takes no NULL there."""
    features = frame.drop(columns="y")
    return features.fillna(dict.fromkeys(features.select_dtypes(exclude="number"), "NULL"))
