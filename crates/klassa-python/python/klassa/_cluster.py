"""Running the tasks of a fit on Dask workers."""

import itertools
from collections.abc import Sequence
from typing import Any

from distributed import Client, Future

from . import _native
from ._features import convert_features
from ._rows import RowValues, create_rows


def hold_value(value: object) -> object:
    return value


def run_task(task: _native.Message, inputs: Sequence[_native.Message]) -> _native.Message:
    return task.run(inputs, None)


def run_partition_task(
    task: _native.Message,
    inputs: Sequence[_native.Message],
    frame: Any,
    values: RowValues,
    options: dict[str, Any],
) -> _native.Message:
    return task.run(inputs, create_rows(convert_features(frame), values, options, "score", [])[0])


class DaskCluster:
    """The native module's view of a client. `partitions` are read with `values` and `options`."""

    def __init__(
        self,
        client: Client,
        partitions: Sequence[Future] = (),
        values: RowValues | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.client, self.partitions, self.row_arguments = client, partitions, (values, options)
        self.addresses = itertools.cycle(sorted(client.nthreads()) or [None])
        self.placements: dict[Any, str | None] = {}

    def store(self, message: _native.Message) -> Future:
        # Unlike scattered data, the result of a task is recomputed if its worker is lost.
        address = next(self.addresses)
        future = self.client.submit(
            hold_value, message, pure=False, workers=address, allow_other_workers=bool(address)
        )
        self.placements[future.key] = address
        return future

    def submit(
        self, task: _native.Message, inputs: Sequence[Future], partition_index: int | None
    ) -> Future:
        if partition_index is not None:
            partition = self.partitions[partition_index]
            return self.client.submit(
                run_partition_task, task, inputs, partition, *self.row_arguments, pure=False
            )
        # A member runs where its own rows are. Dask would follow the shared features.
        address = self.placements.get(inputs[0].key)
        return self.client.submit(
            run_task, task, inputs, pure=False, workers=address, allow_other_workers=bool(address)
        )

    def fetch(self, futures: Sequence[Future]) -> list[_native.Message]:
        return list(self.client.gather(futures))
