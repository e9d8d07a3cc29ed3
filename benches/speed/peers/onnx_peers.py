"""Prediction with ONNX Runtime, and reading files with Polars."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from workload import (
    THREAD_COUNTS,
    Case,
    Variants,
    generate_features,
    initialize_layers,
    repeat_call,
)


def create_onnx_sessions(shape: Case) -> Iterator[Any]:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    output_index = len(shape["layers"]) - 1
    nodes = []
    weights: list[TensorProto] = []
    for layer_index, layer in enumerate(initialize_layers(shape), 1):
        names = [f"w{layer_index}", f"b{layer_index}"]
        weights += map(numpy_helper.from_array, layer, names)
        activation = "Softmax" if layer_index == output_index else shape["activation"].title()
        nodes.append(helper.make_node("Gemm", [f"h{layer_index - 1}", *names], [f"z{layer_index}"]))
        nodes.append(helper.make_node(activation, [f"z{layer_index}"], [f"h{layer_index}"]))
    input_info, output_info = (
        helper.make_tensor_value_info(
            f"h{index}", TensorProto.FLOAT, [None, shape["layers"][index]]
        )
        for index in (0, output_index)
    )
    graph = helper.make_graph(nodes, "classifier", [input_info], [output_info], weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    for thread_count in THREAD_COUNTS:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        yield onnxruntime.InferenceSession(model.SerializeToString(), options)


def build_onnxruntime_predict(case: Case) -> Variants:
    inputs = {"h0": generate_features(case["shape"], case["rows"])}
    return (
        repeat_call(partial(session.run, None, inputs))
        for session in create_onnx_sessions(case["shape"])
    )


def build_polars_read(case: Case) -> Variants:
    import polars

    yield repeat_call(lambda: polars.read_csv(case["input"]))


def build_polars_read_parquet(case: Case) -> Variants:
    import polars

    yield repeat_call(lambda: polars.read_parquet(case["input"]))


def build_polars_onnxruntime(case: Case) -> Variants:
    """Times reading, block-wise prediction and writing. Excludes start-up and feature scaling."""
    import polars

    columns = {f"x{index}": polars.Float32 for index in range(case["shape"]["layers"][0])}

    def predict(run: Callable[..., list[np.ndarray]]) -> None:
        table = polars.read_csv(case["input"], columns=list(columns), schema_overrides=columns)
        blocks = (block.to_numpy(order="c") for block in table.iter_slices(8192))
        classes = np.concatenate([run(None, {"h0": block})[0].argmax(1) for block in blocks])
        polars.DataFrame({"prediction": classes}).write_csv(case["output"])

    return (
        repeat_call(partial(predict, session.run))
        for session in create_onnx_sessions(case["shape"])
    )
