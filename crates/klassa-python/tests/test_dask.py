import os
import signal

import dask.dataframe as dd
import klassa.dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin
from klassa import KlassaClassifier


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


class WorkerKiller(SchedulerPlugin):
    """Kills the worker process `pid` once `task_count` tasks of a fit have finished."""

    def __init__(self, pid, task_count):
        self.pid, self.task_count = pid, task_count

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "memory" and str(key).startswith("run_task"):
            self.task_count -= 1
            if self.task_count == 0:
                os.kill(self.pid, signal.SIGKILL)


def test_distributed_scores_equal_local_ones(client, frame, tmp_path):
    model = KlassaClassifier(effort="fast", epochs=3, decision="f1").fit(frame, "kind")
    frame["weight"] = np.arange(600) % 3
    data = dd.from_pandas(frame, npartitions=20)
    data.to_parquet(tmp_path / "rows")
    np.testing.assert_array_equal(klassa.dask.predict(model, data).compute(), model.predict(frame))
    np.testing.assert_array_equal(
        klassa.dask.predict_proba(model, data).compute(), model.predict_proba(frame)
    )
    actual = klassa.dask.evaluate(model, tmp_path / "rows", sample_weight="weight")
    expected = model.report(frame, sample_weight="weight")
    assert (actual.confusion, actual.mistakes) == (expected.confusion, expected.mistakes)
    assert [actual.log_loss, *actual.auc] == pytest.approx(
        [expected.log_loss, *expected.auc], abs=1e-12
    )


@pytest.mark.parametrize(
    "parameters", [{"epochs": 3}, {"effort": "fast", "epochs": 2, "trials": 3}]
)
def test_members_and_trials_on_workers_give_the_local_model(client, frame, parameters):
    estimator = KlassaClassifier(widths=[16], **parameters)
    model = klassa.dask.fit(estimator, frame, "kind")
    np.testing.assert_array_equal(
        model.predict_proba(frame), estimator.fit(frame, "kind").predict_proba(frame)
    )
    assert model.trials_ == estimator.trials_


def test_sharded_fit_on_sorted_rows_is_near_the_local_fit(client, create_frame):
    frame, test_frame = (
        create_frame(20_000).sort_values("kind", ignore_index=True),
        create_frame(5000, seed=1),
    )
    estimator = KlassaClassifier(effort="fast", widths=[32], epochs=6)
    model = klassa.dask.fit(estimator, dd.from_pandas(frame, npartitions=4), "kind")
    assert model.columns_ == estimator.fit(frame, "kind").columns_
    assert model.provenance_["row_count"] == 20_000
    assert model.report(test_frame).log_loss < 1.01 * estimator.report(test_frame).log_loss


def test_worker_error_is_raised_on_the_client(client, frame):
    data = dd.from_pandas(frame.assign(weight=-1.0), npartitions=2)
    with pytest.raises(ValueError, match='column "weight"'):
        klassa.dask.fit(KlassaClassifier(), data, "kind", "weight")
    with pytest.raises(ValueError, match="`y` is 'label'"):
        klassa.dask.fit(KlassaClassifier(), data, "label")


@pytest.mark.parametrize(("is_sharded", "worker_index"), [(False, 0), (True, 0), (True, 1)])
def test_killed_worker_changes_no_result(client, frame, is_sharded, worker_index):
    client.wait_for_workers(2)
    data = dd.from_pandas(frame, npartitions=4) if is_sharded else frame
    estimator = KlassaClassifier(effort="fast", widths=[16], epochs=8)
    expected = klassa.dask.fit(estimator, data, "kind").predict_proba(frame)
    pid = sorted(client.run(os.getpid).values())[worker_index]
    client.register_plugin(WorkerKiller(pid, 9), name="killer")
    actual = klassa.dask.fit(estimator, data, "kind").predict_proba(frame)
    assert pid not in client.run(os.getpid).values()
    pd.testing.assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected), check_exact=True)
