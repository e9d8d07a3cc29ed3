"""Test results of a recall floor, conformal sets and a cost matrix, on tables with a rare class."""

import warnings

import numpy as np
from catboost_cost import MISS_COST, compute_cost, measure_catboost_cost
from klassa import KlassaClassifier
from tables import Table, parse_arguments

RECALL_FLOOR = 0.8
COVERAGE = 0.9
#: The coverage of a class with fewer test rows is too noisy to enter the mean.
MIN_CLASS_ROW_COUNT = 200


def measure_coverages(model: KlassaClassifier, table: Table) -> list[tuple[float, int]]:
    """Returns the coverage and the test row count of each class that has test rows."""
    sets, labels = model.predict_sets(table.test, COVERAGE), table.test["target"].to_numpy()
    members = [sets[labels == label, index] for index, label in enumerate(model.classes_)]
    return [(is_covered.mean(), len(is_covered)) for is_covered in members if len(is_covered)]


def measure_recall_and_cost(model: KlassaClassifier, table: Table) -> tuple[float, float]:
    """Returns the rare class's recall under the floor, and the cost under the cost matrix."""
    rare = table.find_rare_class()
    (other,), is_rare = set(model.classes_) - {rare}, table.test["target"].to_numpy() == rare
    model.tune_decision(f"recall:{rare}={RECALL_FLOOR}")
    recall = np.mean(model.predict(table.test)[is_rare] == rare)
    model.tune_decision(cost_matrix={rare: {other: MISS_COST}, other: {rare: 1}})
    return float(recall), compute_cost(is_rare, model.predict(table.test) == rare)


def main() -> None:
    warnings.simplefilter("ignore")
    arguments, recalls, class_results = parse_arguments(), [], []
    print("Means over seeds: lowest coverage; then recall, cost and any cost of CatBoost")
    for table in arguments.tables:
        coverages, results = [], []
        for seed in range(arguments.seeds):
            model = KlassaClassifier(seed=seed, verbose=False).fit(table.train, "target")
            coverages.append(measure_coverages(model, table))
            if len(model.classes_) == 2:
                results.append(measure_recall_and_cost(model, table))
        class_results += list(np.mean(coverages, axis=0))
        row = [np.mean(coverages, axis=0)[:, 0].min()]
        if results:
            row += list(np.mean(results, axis=0))
            recalls.append(row[1])
            if arguments.runs_peers:
                row.append(measure_catboost_cost(table))
        print(f"  {table.name:24}", *(f"{value:8.4f}" for value in row), flush=True)

    coverage, row_count = np.transpose(class_results)
    z_scores = (coverage - COVERAGE) / np.sqrt(COVERAGE * (1 - COVERAGE) / row_count)
    mean_coverage = coverage[row_count >= MIN_CLASS_ROW_COUNT].mean()
    mean_gap = np.mean(np.abs(np.subtract(recalls, RECALL_FLOOR)))
    print(f"recall: mean {np.mean(recalls):.4f}, mean distance from the floor {mean_gap:.4f}")
    print(f"coverage: mean {mean_coverage:.4f}, lowest {z_scores.min():+.2f} standard errors")


if __name__ == "__main__":
    main()
