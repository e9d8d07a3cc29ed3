"""Training, prediction and metrics in PyTorch."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from workload import (
    RNG,
    THREAD_COUNTS,
    Case,
    Variants,
    Workload,
    create_stacked_problem,
    generate_epoch_data,
    generate_features,
    read_libsvm,
    repeat_call,
)


def build_torch_stacked(operand_type: str, case: Case) -> Workload:
    """A whole epoch of all members is captured as one CUDA graph, where there is CUDA."""
    import torch

    device = select_torch_device({"gpu": True})
    to_tensor = partial(torch.tensor, device=device)
    features, labels, initial_values, row_indices = create_stacked_problem(case)
    x, y, batches = map(to_tensor, (features, labels, row_indices))
    layers = [[to_tensor(array, requires_grad=True) for array in pair] for pair in initial_values]
    parameters = [parameter for layer in layers for parameter in layer]
    options = {"fused": True, "capturable": device == "cuda"}
    optimizer = torch.optim.Adam(parameters, case["shape"]["learning_rate"], **options)
    torch.set_float32_matmul_precision("highest" if operand_type == "f32" else "high")

    def run_steps(batches: torch.Tensor) -> None:
        for row_indices in batches:
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=operand_type == "bf16"):
                outputs = x[row_indices]
                for layer_index, (weights, bias) in enumerate(layers):
                    outputs = torch.baddbmm(
                        bias, outputs.relu() if layer_index else outputs, weights
                    )
                loss = torch.nn.functional.cross_entropy(
                    outputs.flatten(0, 1), y[row_indices].flatten()
                )
            loss.backward()
            optimizer.step()

    if device != "cuda":
        return repeat_call(partial(run_steps, batches))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        run_steps(batches[:3])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run_steps(batches)

    def run_epochs(epoch_count: int) -> None:
        repeat_call(graph.replay)(epoch_count)
        torch.cuda.synchronize()

    # A graph does not keep its tensors alive.
    run_epochs.__dict__["tensors"] = run_steps, batches
    return run_epochs


def vary_torch_thread_count(workload: Workload) -> Variants:
    import torch

    def run_with_threads(thread_count: int, iteration_count: int) -> None:
        torch.set_num_threads(thread_count)
        workload(iteration_count)

    return (partial(run_with_threads, thread_count) for thread_count in THREAD_COUNTS)


def create_torch_layers(shape: Case) -> list[Any]:
    from torch import nn

    activation = {"relu": nn.ReLU, "tanh": nn.Tanh}[shape["activation"]]
    pairs = [(activation(), nn.Linear(*size)) for size in pairwise(shape["layers"])]
    return [layer for pair in pairs for layer in pair][1:]


def select_torch_device(case: Case) -> str:
    import torch

    return "cuda" if case.get("gpu") and torch.cuda.is_available() else "cpu"


def capture_cuda_graph(run_step: Callable[[], None]) -> Any:  # noqa: ANN401
    """Warms up `run_step` on a side stream, then captures one call."""
    import torch

    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        repeat_call(run_step)(3)
    with torch.cuda.graph(graph):
        run_step()
    return graph


def build_torch_steps(mode: str, case: Case) -> Variants:
    import torch

    shape, device = case["shape"], select_torch_device(case)
    x, y = (torch.tensor(array, device=device) for array in generate_epoch_data(shape))
    network = torch.nn.Sequential(*create_torch_layers(shape)).to(device)
    uses_cuda_graph = mode == "graphs" and device == "cuda"
    optimizer_classes = {
        "sgd": torch.optim.SGD,
        "adam": partial(torch.optim.Adam, capturable=uses_cuda_graph),
    }
    optimizer = optimizer_classes[shape["optimizer"]["name"]](
        network.parameters(), shape["learning_rate"], fused=True
    )

    def compute_loss(row_indices: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=mode == "bf16"):
            return torch.nn.functional.cross_entropy(network(x[row_indices]), y[row_indices])

    torch.compiler.reset()
    objective = torch.compile(compute_loss, dynamic=False) if mode == "compiled" else compute_loss

    def run_step(row_indices: torch.Tensor) -> None:
        optimizer.zero_grad()
        objective(row_indices).backward()
        optimizer.step()

    if uses_cuda_graph:
        static_row_indices = torch.arange(shape["batch_size"], device=device)
        graph = capture_cuda_graph(partial(run_step, static_row_indices))

    def run_epoch() -> None:
        for row_indices in torch.randperm(len(y), device=device).split(shape["batch_size"]):
            if uses_cuda_graph:
                static_row_indices.copy_(row_indices)
                graph.replay()
            else:
                run_step(row_indices)
        if device == "cuda":
            torch.cuda.synchronize()

    return vary_torch_thread_count(repeat_call(run_epoch))


def build_torch_predict(case: Case) -> Variants:
    import torch

    device, x = (
        select_torch_device(case),
        torch.from_numpy(generate_features(case["shape"], case["rows"])),
    )
    network = torch.nn.Sequential(*create_torch_layers(case["shape"]), torch.nn.Softmax(1)).to(
        device
    )
    return vary_torch_thread_count(
        repeat_call(torch.inference_mode()(lambda: network(x.to(device)).cpu()))
    )


def build_torch_sparse(case: Case) -> Variants:
    import torch
    from torch import nn

    x, y = read_libsvm(case)
    embedding_bag = nn.EmbeddingBag(x.shape[1], 100, mode="sum", sparse=True)
    bias, output_layer = nn.Parameter(torch.zeros(100)), nn.Linear(100, y.max() + 1)
    nn.init.xavier_uniform_(embedding_bag.weight)
    dense_optimizer = torch.optim.Adam([bias, *output_layer.parameters()], fused=True)
    optimizers = [torch.optim.SparseAdam(embedding_bag.parameters()), dense_optimizer]

    def run_epoch() -> None:
        for row_indices in np.array_split(RNG.permutation(len(y)), range(200, len(y), 200)):
            batch = x[row_indices]
            embeddings = embedding_bag(
                *map(torch.from_numpy, (batch.indices, batch.indptr[:-1], batch.data))
            )
            logits = output_layer((embeddings + bias).relu())
            nn.functional.cross_entropy(logits, torch.from_numpy(y[row_indices])).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    return vary_torch_thread_count(repeat_call(run_epoch))


def build_torchmetrics_confusion(case: Case) -> Variants:
    import torch
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    row_count, class_count = case["rows"], case["classes"]
    data = (
        torch.randn(row_count, class_count),
        torch.randint(class_count, (row_count,)),
        class_count,
    )
    return vary_torch_thread_count(
        repeat_call(lambda: multiclass_confusion_matrix(*data, validate_args=False))
    )
