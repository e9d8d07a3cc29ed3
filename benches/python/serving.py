"""Prediction time and test log-loss of the default and distilled models and of boosted trees."""

import time
import timeit
import warnings
from typing import Any

import numpy as np
import pandas as pd
from accuracy import compute_scores, convert_columns, create_classifier
from klassa import KlassaClassifier
from tables import Table, parse_arguments

BULK_ROW_COUNT = 20_000


def measure_model(model: Any, rows: pd.DataFrame, labels: np.ndarray) -> list[float]:  # noqa: ANN401
    """Returns the log-loss, and the microseconds per row in bulk and for one row of a frame."""
    batches = rows.sample(BULK_ROW_COUNT, replace=True, random_state=0), rows[:1]
    is_known = np.isin(labels, model.classes_)
    class_indices = np.searchsorted(model.classes_, labels[is_known])
    scores = [compute_scores(model.predict_proba(rows)[is_known], class_indices)[1]]
    for batch in batches:
        seconds = timeit.repeat(lambda: model.predict_proba(batch), number=1, repeat=7)  # noqa: B023
        scores.append(1e6 * float(np.median(seconds)) / len(batch))
    return scores


def measure_table(table: Table, peer_names: list[str]) -> dict[str, list[float]]:
    rows, train_count = pd.concat([table.train, table.test], ignore_index=True), len(table.train)
    labels = pd.factorize(rows.pop("target"), sort=True)[0]
    model = KlassaClassifier(verbose=False).fit(rows[:train_count], labels[:train_count])
    start_time = time.perf_counter()
    student = model.distill(rows[:train_count])
    seconds, estimate = time.perf_counter() - start_time, student.distillation_cost_
    print(f"{table.name}: distilled in {seconds:.1f} s, estimate {estimate['log_loss_rise']:+.4f}")
    models = {"default": (model, rows), "distilled": (student, rows)}
    peer_rows = convert_columns(rows, table.column_types)
    for name in peer_names:
        peer = create_classifier(name, peer_rows, [])
        models[name] = peer.fit(peer_rows[:train_count], labels[:train_count]), peer_rows
    return {
        name: measure_model(model, rows[train_count:], labels[train_count:])
        for name, (model, rows) in models.items()
    }


def main() -> None:
    warnings.simplefilter("ignore")
    arguments, results = parse_arguments(), []
    print("Test log-loss, then µs per row in bulk and for one row")
    for table in arguments.tables:
        if not table.column_types.get("text"):
            results.append(
                measure_table(table, ["lightgbm", "catboost"][: 1 + arguments.runs_peers])
            )
            for name, scores in results[-1].items():
                print(f"  {name:12}", *(f"{value:10.4f}" for value in scores), flush=True)
    print("Geometric means")
    for name in results[0]:
        means = np.exp(np.log([scores[name] for scores in results]).mean(axis=0))
        print(f"  {name:12}", *(f"{value:10.4f}" for value in means))


if __name__ == "__main__":
    main()
