"""Benchmark server for one peer library, named by the first argument.

For each line `[case, iteration_count]` of standard input, prints the elapsed seconds.
A peer can yield several variants of a workload; the fastest one is measured.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

from estimator_peers import (
    build_estimator_fit,
    build_estimator_predict,
    build_sklearn_epochs,
    build_sklearn_steps,
)
from jax_peers import build_jax_predict, build_jax_stacked, build_jax_steps
from onnx_peers import (
    build_onnxruntime_predict,
    build_polars_onnxruntime,
    build_polars_read,
    build_polars_read_parquet,
)
from torch_peers import (
    build_torch_predict,
    build_torch_sparse,
    build_torch_stacked,
    build_torch_steps,
    build_torchmetrics_confusion,
)
from workload import (
    Case,
    Variants,
    Workload,
    list_operand_types,
    read_libsvm,
)

PEERS: dict[str, Callable[[Case], Variants]] = {
    "jax": build_jax_steps,
    "jax_predict": build_jax_predict,
    "jax_stacked": lambda case: (
        build_jax_stacked(dtype, case) for dtype in list_operand_types(case)
    ),
    "torch_stacked": lambda case: (
        build_torch_stacked(dtype, case) for dtype in list_operand_types(case)
    ),
    **{
        f"torch_{mode}": partial(build_torch_steps, mode)
        for mode in ["eager", "compiled", "bf16", "graphs"]
    },
    "torch_predict": build_torch_predict,
    "torch_sparse": build_torch_sparse,
    "torchmetrics": build_torchmetrics_confusion,
    "sklearn": build_sklearn_steps,
    "sklearn_sparse": lambda case: build_sklearn_epochs(*read_libsvm(case), [100], batch_size=200),
    "sklearn_fit": partial(build_estimator_fit, "sklearn"),
    "sklearn_predict": partial(build_estimator_predict, "sklearn"),
    "python_fit": partial(build_estimator_fit, "klassa"),
    "python_predict": partial(build_estimator_predict, "klassa"),
    "onnxruntime": build_onnxruntime_predict,
    "polars": build_polars_read,
    "polars_parquet": build_polars_read_parquet,
    "polars_onnxruntime": build_polars_onnxruntime,
}


def measure_seconds(workload: Workload, iteration_count: int) -> float:
    start_time = time.perf_counter()
    workload(iteration_count)
    return time.perf_counter() - start_time


def measure_min_seconds(workload: Workload) -> float:
    measure_seconds(workload, 1)
    iteration_count = 1 + int(0.05 / measure_seconds(workload, 1))
    return min(measure_seconds(workload, iteration_count) for _ in range(2)) / iteration_count


def main() -> None:
    warnings.simplefilter("ignore")
    current_case = None
    for line in sys.stdin:
        case, iteration_count = json.loads(line)
        if case != current_case:
            variants = list(PEERS[sys.argv[1]](case))
            current_case, workload = (
                case,
                min(variants, key=measure_min_seconds) if variants[1:] else variants[0],
            )
        print(measure_seconds(workload, iteration_count), flush=True)


if __name__ == "__main__":
    main()
