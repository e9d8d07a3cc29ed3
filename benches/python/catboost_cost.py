"""The test cost of CatBoost under scikit-learn's TunedThresholdClassifierCV."""

import numpy as np
import pandas as pd
from accuracy import convert_columns
from catboost import CatBoostClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from tables import Table

MISS_COST = 10


def compute_cost(is_rare: np.ndarray, is_flagged: np.ndarray) -> float:
    """Returns the mean cost of a row, in false alarms."""
    is_rare, is_flagged = np.asarray(is_rare, bool), np.asarray(is_flagged, bool)
    return float(np.mean(MISS_COST * (is_rare & ~is_flagged) + (~is_rare & is_flagged)))


def measure_catboost_cost(table: Table, thread_count: int = -1) -> float:
    rows, train_count = pd.concat([table.train, table.test], ignore_index=True), len(table.train)
    is_rare = (rows.pop("target") == table.find_rare_class()).to_numpy(int)
    rows = convert_columns(rows, table.column_types)
    classifier = CatBoostClassifier(
        cat_features=tuple(rows.select_dtypes("category")),
        text_features=tuple(rows.select_dtypes(["object", "string"])) or None,
        thread_count=thread_count,
        verbose=False,
        allow_writing_files=False,
    )
    scorer = make_scorer(compute_cost, greater_is_better=False)
    model = TunedThresholdClassifierCV(classifier, scoring=scorer, random_state=0)
    model.fit(rows[:train_count], is_rare[:train_count])
    return compute_cost(is_rare[train_count:], model.predict(rows[train_count:]))
