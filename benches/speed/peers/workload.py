"""The types, the data and the initial weights that the workloads of all peers share."""

import os
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

Case = dict[str, Any]

Workload = Callable[[int], object]

Variants = Iterator[Workload]

RNG = np.random.default_rng(0)

THREAD_COUNTS = sorted({1, len(os.sched_getaffinity(0))})


def repeat_call(run_iteration: Callable[[], object]) -> Workload:
    def workload(iteration_count: int) -> None:
        for _ in range(iteration_count):
            run_iteration()

    return workload


def generate_features(shape: Case, row_count: int) -> np.ndarray:
    return RNG.standard_normal((row_count, shape["layers"][0]), np.float32)


def generate_epoch_data(shape: Case) -> tuple[np.ndarray, np.ndarray]:
    row_count = shape["step_count"] * shape["batch_size"]
    return generate_features(shape, row_count), RNG.integers(shape["layers"][-1], size=row_count)


def initialize_layers(shape: Case) -> list[tuple[np.ndarray, np.ndarray]]:
    def sample_xavier(input_count: int, output_count: int) -> np.ndarray:
        return (
            RNG.uniform(-1, 1, (input_count, output_count))
            * (6 / (input_count + output_count)) ** 0.5
        )

    sizes = pairwise(shape["layers"])
    return [
        (sample_xavier(*size).astype(np.float32), np.zeros(size[1], np.float32)) for size in sizes
    ]


def create_stacked_problem(case: Case) -> tuple[Any, Any, list[Any], np.ndarray]:
    """Returns features, labels, layers with a member axis, and row indices for each step.

    The row order is drawn once, so a peer's time includes no shuffling.
    """
    shape, member_count = case["shape"], case["members"]
    x, y = generate_epoch_data(shape)
    members = [initialize_layers(shape) for _ in range(member_count)]
    layers = [
        (np.stack([weights for weights, _ in layer]), np.stack([bias[None] for _, bias in layer]))
        for layer in zip(*members, strict=True)
    ]
    orders = np.stack([RNG.permutation(len(y)) for _ in range(member_count)])
    return x, y, layers, orders.reshape(member_count, -1, shape["batch_size"]).swapaxes(0, 1).copy()


def list_operand_types(case: Case) -> list[str]:
    """Against 16-bit operands, a peer may use whichever tensor core type is faster."""
    return ["f32"] if case["precision"] == "f32" else ["bf16", "tf32"]


def generate_labelled_rows(shape: Case, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    return generate_features(shape, row_count), RNG.permutation(row_count) % shape["layers"][-1]


def read_libsvm(case: Case) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    x, y = load_svmlight_file(case["path"], dtype=np.float32)
    return x, np.unique(y, return_inverse=True)[1]
