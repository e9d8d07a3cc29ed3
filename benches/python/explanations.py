"""Time to explain 1,000 rows, against shap's PermutationExplainer on the same model."""

import time
import warnings

import numpy as np
import shap
from klassa import KlassaClassifier
from tables import Table, parse_arguments

ROW_COUNT = 1000
#: shap explains this many rows against its default background, and the time is scaled up.
DEFAULT_BACKGROUND_ROW_COUNT = 20


def time_shap(model: KlassaClassifier, background: np.ndarray, rows: np.ndarray) -> float:
    """Returns the seconds for `ROW_COUNT` rows, excluding shap's compilation."""
    explainer = shap.PermutationExplainer(model.predict_logit, background, seed=0)
    max_evals = max(500, 2 * rows.shape[1] + 1)
    explainer(rows[:2], max_evals=max_evals, silent=True)
    start_time = time.perf_counter()
    explainer(rows, max_evals=max_evals, silent=True)
    return (time.perf_counter() - start_time) * ROW_COUNT / len(rows)


def compare_times(table: Table) -> None:
    """Uses the numeric columns only, since shap passes the model an array."""
    x = table.train.drop(columns="target").select_dtypes("number").to_numpy(np.float32)
    if x.shape[1] < 2 or len(x) < ROW_COUNT:
        return
    model = KlassaClassifier(verbose=False).fit(x, table.train["target"])
    rows, start_time = x[:ROW_COUNT], time.perf_counter()
    model.explain(rows)
    seconds = time.perf_counter() - start_time
    peer_seconds = [
        time_shap(model, x[-100:], rows[:DEFAULT_BACKGROUND_ROW_COUNT]),
        time_shap(model, np.nanmedian(x, axis=0, keepdims=True), rows),
    ]
    ratios = (f"{peer / seconds:10.1f}×" for peer in peer_seconds)
    print(f"  {table.name:24}{x.shape[1]:5}{seconds:9.3f}", *ratios, flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    print("Columns, seconds, and shap's ratio with a background of 100 rows and of 1")
    for table in parse_arguments().tables:
        compare_times(table)


if __name__ == "__main__":
    main()
