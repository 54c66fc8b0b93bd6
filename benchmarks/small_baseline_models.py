"""scikit-learn's default models for small tables. Numbers are imputed and standardised, and categories one-hot."""

import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, linear_model, metrics, neighbors, pipeline, preprocessing, tree

# For classes, and for a number.
MODELS = {
    "nearest neighbours": (neighbors.KNeighborsClassifier(), neighbors.KNeighborsRegressor()),
    "tree": (tree.DecisionTreeClassifier(random_state=0), tree.DecisionTreeRegressor(random_state=0)),
    "forest": (ensemble.RandomForestClassifier(random_state=0), ensemble.RandomForestRegressor(random_state=0)),
    "linear": (linear_model.LogisticRegression(max_iter=2000), linear_model.RidgeCV()),
}


def score(baseline: str, task: str, training: pd.DataFrame, test: pd.DataFrame) -> float:
    """Returns R², or the ROC AUC of each class against the rest, averaged."""
    features, actual = training.drop(columns="y"), test["y"].to_numpy()
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = pipeline.make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    encoder = compose.make_column_transformer(
        (one_hot, list(features.select_dtypes(exclude="number"))), remainder=numbers
    )
    model = pipeline.make_pipeline(encoder, MODELS[baseline][task == "regression"]).fit(
        features, training["y"].to_numpy()
    )
    if task == "regression":
        return float(metrics.r2_score(actual, model.predict(test.drop(columns="y"))))
    chances = zip(model.classes_, model.predict_proba(test.drop(columns="y")).T, strict=True)
    return float(np.mean([metrics.roc_auc_score(actual == label, own) for label, own in chances if label in actual]))
