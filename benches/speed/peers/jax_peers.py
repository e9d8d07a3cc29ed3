"""Training and prediction in JAX."""

from functools import partial
from typing import Any

import numpy as np
from workload import (
    RNG,
    Case,
    Variants,
    Workload,
    create_stacked_problem,
    generate_epoch_data,
    generate_features,
    initialize_layers,
    repeat_call,
)


def compute_jax_logits(shape: Case, layers: list[Any], x: object) -> object:
    import jax

    for layer_index, (weights, bias) in enumerate(layers):
        x = (getattr(jax.nn, shape["activation"])(x) if layer_index else x) @ weights + bias
    return x


def build_jax_steps(case: Case) -> Variants:
    """A whole epoch is compiled as one scan."""
    import jax
    import optax

    shape = case["shape"]
    x, y = map(jax.device_put, generate_epoch_data(shape))
    optimizer = getattr(optax, shape["optimizer"]["name"])(shape["learning_rate"])

    def compute_loss(layers: list[Any], x: jax.Array, y: jax.Array) -> jax.Array:
        logits = compute_jax_logits(shape, layers, x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    def run_step(
        x: jax.Array, y: jax.Array, state: tuple, row_indices: jax.Array
    ) -> tuple[tuple, None]:
        updates, moments = optimizer.update(
            jax.grad(compute_loss)(state[0], x[row_indices], y[row_indices]), state[1]
        )
        return (optax.apply_updates(state[0], updates), moments), None

    @partial(jax.jit, donate_argnums=0)
    def run_epoch(state: tuple, x: jax.Array, y: jax.Array, batches: np.ndarray) -> tuple:
        return jax.lax.scan(partial(run_step, x, y), state, batches)[0]

    layers = initialize_layers(shape)
    state = jax.device_put((layers, optimizer.init(layers)))

    def workload(epoch_count: int) -> None:
        nonlocal state
        for _ in range(epoch_count):
            order = RNG.permutation(len(y)).astype(np.int32)
            state = run_epoch(state, x, y, order.reshape(-1, shape["batch_size"]))
        jax.block_until_ready(state)

    yield workload


def build_jax_stacked(operand_type: str, case: Case) -> Workload:
    """A whole epoch of all members is compiled as one scan."""
    import jax
    import jax.numpy as jnp
    import optax

    x, y, layers, batches = jax.device_put(create_stacked_problem(case))
    optimizer = optax.adam(case["shape"]["learning_rate"])
    dtype = jnp.bfloat16 if operand_type == "bf16" else jnp.float32
    precision = "highest" if operand_type == "f32" else "default"

    def compute_loss(layers: list[Any], outputs: jax.Array, labels: jax.Array) -> jax.Array:
        for layer_index, (weights, bias) in enumerate(layers):
            inputs = (jax.nn.relu(outputs) if layer_index else outputs).astype(dtype)
            outputs = jnp.matmul(inputs, weights.astype(dtype), precision=precision) + bias
        return optax.softmax_cross_entropy_with_integer_labels(outputs, labels).mean(1).sum()

    def run_step(
        x: jax.Array, y: jax.Array, state: tuple, row_indices: jax.Array
    ) -> tuple[tuple, None]:
        gradients = jax.grad(compute_loss)(state[0], x[row_indices], y[row_indices])
        updates, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    @partial(jax.jit, donate_argnums=0)
    def run_epoch(state: tuple, x: jax.Array, y: jax.Array, batches: jax.Array) -> tuple:
        return jax.lax.scan(partial(run_step, x, y), state, batches)[0]

    state = (layers, optimizer.init(layers))

    def run_epochs(epoch_count: int) -> None:
        nonlocal state
        for _ in range(epoch_count):
            state = run_epoch(state, x, y, batches)
        jax.block_until_ready(state)

    return run_epochs


def build_jax_predict(case: Case) -> Variants:
    import jax

    shape = case["shape"]
    layers, x = jax.device_put(initialize_layers(shape)), generate_features(shape, case["rows"])
    predict_proba = jax.jit(lambda layers, x: jax.nn.softmax(compute_jax_logits(shape, layers, x)))
    yield repeat_call(lambda: np.asarray(predict_proba(layers, x)))
