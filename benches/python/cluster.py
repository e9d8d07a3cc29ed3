"""A sharded fit on two worker processes against a local fit, on rows sorted by class."""

import pickle
import resource
import tempfile
import time
import warnings
from pathlib import Path

import dask.dataframe as dd
import klassa.dask
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from klassa import KlassaClassifier
from tables import Table, parse_arguments

PARTITION_ROW_COUNT = 100_000
COLUMN_COUNT = 50
#: Near this limit, Dask spills partitions to disk.
WORKER_MEMORY_LIMIT = "1.2GB"


def start_client() -> Client:
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_MEMORY_LIMIT}
    return Client(LocalCluster(n_workers=2, threads_per_worker=1, **options))


def compare_log_loss(table: Table, seed_count: int) -> np.ndarray:
    """Prints the mean test log-losses, and returns the sharded fits' over the local one's."""
    rows = table.train.sort_values("target", ignore_index=True)
    losses = []
    for seed in range(seed_count):
        estimator = KlassaClassifier(seed=seed, verbose=False)
        data = dd.from_pandas(rows, npartitions=4)
        sharded = [
            klassa.dask.fit(estimator, data, "target", concurrency=count) for count in (None, 2)
        ]
        models = estimator.fit(rows, "target"), *sharded
        losses.append([model.report(table.test).log_loss for model in models])
    mean_losses = np.mean(losses, axis=0)
    print(f"  {table.name:24}", *(f"{loss:9.4f}" for loss in mean_losses), flush=True)
    return mean_losses[1:] / mean_losses[0]


def write_partitions(directory: Path, partition_count: int) -> None:
    rng = np.random.default_rng(0)
    for index in range(partition_count):
        x = rng.standard_normal((PARTITION_ROW_COUNT, COLUMN_COUNT), np.float32)
        labels = x[:, 0] * x[:, 1] + x[:, 2] > rng.logistic(size=len(x))
        frame = pd.DataFrame(x).add_prefix("x").assign(target=labels)
        frame.to_parquet(directory / f"{index}.parquet")


def measure_scaling(partition_count: int) -> None:
    """Prints the time of a fit and of scoring, and the peak memory of a worker."""
    with tempfile.TemporaryDirectory() as directory, start_client() as client:
        write_partitions(Path(directory), partition_count)
        start_time = time.perf_counter()
        model = klassa.dask.fit(
            KlassaClassifier(effort="fast", epochs=2, threads=1), directory, "target"
        )
        fit_end_time = time.perf_counter()
        klassa.dask.evaluate(model, directory)
        scoring_seconds = time.perf_counter() - fit_end_time
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
    print(
        f"  {partition_count * PARTITION_ROW_COUNT} rows: {len(model.monitors_)} epochs in "
        f"{fit_end_time - start_time:.1f} s, scored in {scoring_seconds:.1f} s, "
        f"peak {max(peaks.values()):.0f} MB, model {len(pickle.dumps(model._model)) / 1e6:.2f} MB"
    )


def main() -> None:
    warnings.simplefilter("ignore")
    arguments = parse_arguments()
    print("Test log-loss of the local fit, the sharded fit, and that with concurrency=2")
    with start_client():
        ratios = [compare_log_loss(table, arguments.seeds) for table in arguments.tables]
    print(f"sharded ÷ local, geometric mean: {np.exp(np.mean(np.log(ratios), axis=0)).round(4)}")
    print(f"Synthetic rows of {COLUMN_COUNT} numbers")
    for partition_count in (4, 40):
        measure_scaling(partition_count)


if __name__ == "__main__":
    main()
