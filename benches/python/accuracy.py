"""Evaluates a peer's default settings. Arguments: peer name, training CSV path, test CSV path.

Prints the test error rate, log-loss and macro AUC, and the training time in seconds. It prints
nothing if the peer does not apply: a table with text gets the text baseline, and no other peer.
An optional columns.json beside the files lists the "text" and the "date" columns.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

THREAD_COUNT = len(os.sched_getaffinity(0))


def create_text_baseline(table: pd.DataFrame, text_columns: list[str]) -> Any:  # noqa: ANN401
    from sklearn import compose, impute, linear_model, pipeline, preprocessing
    from sklearn.feature_extraction.text import TfidfVectorizer

    scaler = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    steps: list[tuple[str, Any, str | list[str]]] = [
        ("numbers", scaler, list(table.select_dtypes("number"))),
        ("categories", one_hot, list(table.select_dtypes("category"))),
    ]
    for name in text_columns:
        steps.append((name, TfidfVectorizer(min_df=2, ngram_range=(1, 2), sublinear_tf=True), name))
    classifier = linear_model.LogisticRegression(C=10, max_iter=500)
    return pipeline.make_pipeline(compose.ColumnTransformer(steps), classifier)


def create_classifier(peer_name: str, table: pd.DataFrame, text_columns: list[str]) -> Any:  # noqa: ANN401
    if peer_name == "tfidf":
        return create_text_baseline(table, text_columns)
    if peer_name == "catboost":
        from catboost import CatBoostClassifier

        return CatBoostClassifier(
            cat_features=list(table.select_dtypes("category")),
            thread_count=THREAD_COUNT,
            verbose=False,
            allow_writing_files=False,
        )
    if peer_name == "realmlp":
        import torch

        # pytabkit 1.8 imports this decorator, which current PyTorch no longer has.
        torch.jit.script = lambda function: function
        from pytabkit import RealMLP_TD_Classifier

        # Its authors advise these two settings for probabilities.
        return RealMLP_TD_Classifier(
            use_ls=False, val_metric_name="cross_entropy", n_threads=THREAD_COUNT, random_state=0
        )
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=THREAD_COUNT, verbosity=-1)


def convert_columns(table: pd.DataFrame, column_types: dict[str, list[str]]) -> pd.DataFrame:
    """Returns numeric, categorical and text columns, with names that every peer accepts."""
    columns = []
    for name, values in table.dropna(axis="columns", how="all").items():
        if name in column_types.get("date", []):
            dates = pd.to_datetime(values, format="ISO8601")
            fields = [dates.dt.month, dates.dt.day, dates.dt.weekday]
            columns += [(dates - dates.min()).dt.days, *fields]
        elif pd.api.types.is_numeric_dtype(values):
            columns.append(values.astype(float))
        else:
            strings = values.fillna("").astype(str)
            is_text = name in column_types.get("text", [])
            columns.append(strings if is_text else strings.astype("category"))
    return pd.DataFrame({f"c{index}": values for index, values in enumerate(columns)})


def compute_scores(probabilities: np.ndarray, labels: np.ndarray) -> list[float]:
    label_probabilities = np.maximum(probabilities[np.arange(len(labels)), labels], 1e-15)
    areas = [roc_auc_score(labels == label, probabilities[:, label]) for label in set(labels)]
    error_rate = np.mean(probabilities.argmax(axis=1) != labels)
    return [float(error_rate), float(-np.log(label_probabilities).mean()), float(np.mean(areas))]


def main() -> None:
    warnings.simplefilter("ignore")
    peer_name, *paths = sys.argv[1:]
    types_path = Path(paths[0]).with_name("columns.json")
    column_types = json.loads(types_path.read_text()) if types_path.exists() else {}
    if bool(column_types.get("text")) != (peer_name == "tfidf"):
        return
    splits = [pd.read_csv(path) for path in paths]
    table, train_row_count = pd.concat(splits, ignore_index=True), len(splits[0])
    labels = pd.factorize(table.pop("target"), sort=True)[0]
    table = convert_columns(table, column_types)
    if peer_name == "realmlp":
        table = table.fillna(table[:train_row_count].mean(numeric_only=True))
    text_columns = list(table.select_dtypes(exclude=["number", "category"]))

    model, start_time = create_classifier(peer_name, table, text_columns), time.perf_counter()
    model.fit(table[:train_row_count], labels[:train_row_count])
    seconds = time.perf_counter() - start_time
    # A class that is absent from the training set keeps the probability 0.
    probabilities = np.zeros((len(table) - train_row_count, labels.max() + 1))
    probabilities[:, model.classes_] = model.predict_proba(table[train_row_count:])
    print(*compute_scores(probabilities, labels[train_row_count:]), seconds)


if __name__ == "__main__":
    main()
