"""Fits and scores a partitioned table on two local worker processes."""

from pathlib import Path

import dask.dataframe as dd
import klassa.dask
import pandas as pd
from distributed import Client, LocalCluster


def main() -> None:
    people = pd.read_csv(Path(__file__).parent / "data/people.csv")
    test = people.sample(frac=0.2, random_state=0)
    train = dd.from_pandas(people.drop(test.index), npartitions=4)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        model = klassa.dask.fit(klassa.KlassaClassifier(), train, "politics")
        print(klassa.dask.evaluate(model, dd.from_pandas(test, npartitions=2)))


if __name__ == "__main__":
    main()
