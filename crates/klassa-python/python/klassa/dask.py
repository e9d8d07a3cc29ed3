"""Prediction, scoring and training on a Dask cluster. It needs the extra `klassa[dask]`.

Each function runs on `client`, by default the current one. `data` is a Dask DataFrame or the path
of a Parquet data set.
"""

import copy
import warnings
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, Event, Future, futures_of, get_client, worker_client
from sklearn.base import clone

from . import _native
from ._cluster import DaskCluster, hold_value
from ._estimator import FitRequest, KlassaClassifier
from ._features import Features, is_path
from ._report import Report
from ._results import KlassaWarning, emit_warnings
from ._rows import RowValues

__all__ = ["evaluate", "fit", "predict", "predict_proba"]

#: The number of tallies that one task merges.
MERGE_WIDTH = 16
#: Limits on the sample that the quantiles and the class statistics come from.
MAX_SAMPLE_ROW_COUNT = 100_000
MAX_SAMPLE_CELL_COUNT = 5_000_000
#: The approximate maximum number of rows that a worker trains on between two averages.
MAX_SHARD_ROW_COUNT = 500_000
#: Smaller data is still averaged this often in an epoch, if a shard then has enough rows.
MIN_ROUND_COUNT = 8
MIN_SHARD_ROW_COUNT = 1000
SHUFFLE_KEY = "__klassa_shuffle_key"


def predict(model: KlassaClassifier, data: Any) -> dd.Series:
    """Returns the predicted class of each row, lazily, with the index of `data`."""
    meta = pd.Series(model.classes_[:0], name="prediction")
    return _read_frame(data).map_partitions(_predict_partition, _Shared(model), meta, meta=meta)


def predict_proba(model: KlassaClassifier, data: Any) -> dd.DataFrame:
    """Returns a column of probabilities for each class, lazily, with the index of `data`."""
    meta = pd.DataFrame(columns=model.classes_, dtype=float)
    return _read_frame(data).map_partitions(_predict_partition, _Shared(model), meta, meta=meta)


def evaluate(
    model: KlassaClassifier,
    data: Any,
    y: str | None = None,
    sample_weight: str | None = None,
    *,
    client: Client | None = None,
) -> Report:
    """Returns the report on all rows. `y` and `sample_weight` name columns of `data`."""
    client = client or get_client()
    shared_model = client.submit(hold_value, _Shared(model), pure=False)
    partitions = client.compute(_read_frame(data).to_delayed())
    tallies = [
        client.submit(_tally_partition, part, shared_model, y, sample_weight) for part in partitions
    ]
    del partitions
    while len(tallies) > 1:
        starts = range(0, len(tallies), MERGE_WIDTH)
        tallies = [
            client.submit(_merge_tallies, tallies[start : start + MERGE_WIDTH]) for start in starts
        ]
    return model._create_report(tallies[0].result(), "Scores")


def fit(
    estimator: KlassaClassifier,
    data: Features,
    y: Any = None,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    time: Any = None,
    client: Client | None = None,
    concurrency: int | None = None,
) -> KlassaClassifier:
    """Returns a fitted copy of `estimator`, which is an ordinary model.

    If `data` is a table, an array or a sparse matrix in this process, its members and trials are
    spread over the workers, and the model is that of `estimator.fit`.

    If it is a Dask DataFrame or a Parquet data set, the other arguments name its columns. The rows
    are shuffled among the workers. Each member trains on `concurrency` partitions at once, by
    default the fewest that occupy all workers, and then averages its weights. No rows come to this
    process.
    """
    client, model = client or get_client(), clone(estimator)
    values = RowValues(y, sample_weight, groups, time)
    if not isinstance(data, dd.DataFrame) and not is_path(data):
        return model._train(
            FitRequest(cluster=DaskCluster(client)), data, values, None, is_warm=False
        )
    if not isinstance(y, str) or not all(
        isinstance(name, str | None) for name in (sample_weight, groups, time)
    ):
        raise TypeError(
            "`y`, and any `sample_weight`, `groups` and `time`, must name columns of `data`"
        )
    if concurrency is not None and concurrency < 1:
        raise ValueError(f"`concurrency` must be at least 1, got {concurrency}")
    frame, worker_count = _read_frame(data), max(len(client.nthreads()), 1)
    if y not in frame.columns:
        raise ValueError(f"`y` is {y!r}, but the columns of `data` are {list(frame.columns)}")
    stop_event = Event(client=client)
    arguments = (_Shared(frame), model, values, worker_count, concurrency, stop_event.name)
    try:
        model = client.submit(_coordinate_fit, *arguments, pure=False).result()
    except KeyboardInterrupt:
        stop_event.set()
        raise
    emit_warnings(model._notices)
    return model


class _Shared:
    """Hides a value from Dask, which would otherwise compute a collection or inspect a model."""

    def __init__(self, value: Any) -> None:
        if isinstance(value, KlassaClassifier):
            value._get_model()
            value = copy.copy(value)
            value._held_out = None
        self.value = value


def _read_frame(data: Any) -> dd.DataFrame:
    if not isinstance(data, dd.DataFrame) and not is_path(data):
        raise TypeError(
            f"`data` must be a Dask DataFrame or a Parquet path, got {type(data).__name__}"
        )
    return dd.read_parquet(data) if is_path(data) else data


def _predict_partition(frame: pd.DataFrame, model: _Shared, meta: Any) -> Any:
    if isinstance(meta, pd.Series):
        return pd.Series(model.value.predict(frame), frame.index, meta.dtype, meta.name)
    return pd.DataFrame(model.value.predict_proba(frame), frame.index, meta.columns)


def _tally_partition(
    frame: pd.DataFrame, model: _Shared, y: str | None, weight: str | None
) -> _native.Tally:
    return model.value._model.tally_rows(model.value._create_scored_rows(frame, y, weight))


def _merge_tallies(tallies: list[_native.Tally]) -> _native.Tally:
    return tallies[0].merge(tallies[1:])


def _add_shuffle_key(
    frame: pd.DataFrame, seed: int, partition_info: dict[str, Any] | None = None
) -> pd.DataFrame:
    rng = np.random.default_rng([seed, partition_info["number"] if partition_info else 0])
    return frame.assign(**{SHUFFLE_KEY: rng.integers(2**63, size=len(frame))})


def _remove_shuffle_key(frame: pd.DataFrame) -> pd.DataFrame:
    # Dask leaves the order within a partition to chance, so the key fixes it.
    return frame.sort_values(SHUFFLE_KEY, ignore_index=True).drop(columns=SHUFFLE_KEY)


def _sample_partition(frame: pd.DataFrame, row_count: int, y: str) -> pd.DataFrame:
    """Returns the first `row_count` shuffled rows, and the first of each class."""
    return frame[(np.arange(len(frame)) < row_count) | ~frame[y].duplicated()]


def _shuffle_rows(
    client: Client, frame: dd.DataFrame, seed: int, concurrency: int
) -> tuple[list[Future], int]:
    """Returns a multiple of `concurrency` uniformly sampled partitions, and the row count."""
    row_count = int(client.compute(frame.map_partitions(len).sum()).result())
    frequent_count = min(MIN_ROUND_COUNT * concurrency, row_count // MIN_SHARD_ROW_COUNT)
    min_count = max(frame.npartitions, frequent_count, -(-row_count // MAX_SHARD_ROW_COUNT))
    partition_count = -(-min_count // concurrency) * concurrency
    keyed = frame.map_partitions(_add_shuffle_key, seed)
    shuffled = keyed.shuffle(SHUFFLE_KEY, npartitions=partition_count).map_partitions(
        _remove_shuffle_key
    )
    return futures_of(client.persist(shuffled)), row_count


def _coordinate_fit(
    frame: _Shared,
    model: KlassaClassifier,
    values: RowValues,
    worker_count: int,
    concurrency: int | None,
    stop_name: str,
) -> KlassaClassifier:
    """Runs on a worker, which holds the sample and the validation rows."""
    with (
        worker_client() as client,
        warnings.catch_warnings(action="ignore", category=KlassaWarning),
    ):
        seed = model._collect_settings()["seed"] or 0
        partitions, row_count = _shuffle_rows(
            client, frame.value, seed, concurrency or worker_count
        )
        partitions.sort(key=lambda future: future.key)
        sample_count = min(MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_CELL_COUNT // len(frame.value.columns))
        samples = client.map(
            _sample_partition, partitions, row_count=-(-sample_count // len(partitions)), y=values.y
        )
        sample = pd.concat(client.gather(samples), ignore_index=True)
        stop_event = Event(stop_name, client)

        def check_stop(*_: object) -> None:
            if stop_event.is_set():
                raise InterruptedError("the client stopped the fit")

        cluster = DaskCluster(client, partitions, values, model._collect_data_options())
        request = FitRequest(
            cluster=cluster,
            partitions=(len(partitions), row_count, worker_count, concurrency),
            on_epoch=check_stop,
        )
        model._train(request, sample, values, None, is_warm=False, overrides={"seed": seed})
    # The indices of the held-out rows refer to the shuffled partitions.
    model._held_out = model._held_out and (None, *model._held_out[1:])
    return model
