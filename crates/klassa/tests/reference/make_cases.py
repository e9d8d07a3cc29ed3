"""Generates the reference values for Klassa's tests: PyTorch training and scikit-learn metrics.

Requires torch and scikit-learn. Overwrites the JSON files in this directory.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
import sklearn.calibration
import torch
from scipy.special import softmax
from sklearn import metrics
from torch import nn, optim
from torch.optim import lr_scheduler

Json = dict[str, Any]
ROW_COUNT, BATCH_SIZE, EPOCH_COUNT = 24, 6, 5
INPUT_COUNT, HIDDEN_WIDTH, CLASS_COUNT = 9, 4, 3
STEP_COUNT = ROW_COUNT // BATCH_SIZE * EPOCH_COUNT

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": optim.SGD,
    "adam": optim.Adam,
    "adamw": optim.AdamW,
    "rmsprop": optim.RMSprop,
    "adagrad": optim.Adagrad,
    "adadelta": optim.Adadelta,
}
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "logistic": nn.Sigmoid,
    "softplus": nn.Softplus,
    "softmax": lambda: nn.Softmax(1),
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "selu": nn.SELU,
    "prelu": lambda: nn.PReLU(HIDDEN_WIDTH, 0.1),
    "rect:minmax": lambda: nn.Hardtanh(0, 1),
    "norm:z": lambda: nn.LayerNorm(HIDDEN_WIDTH, eps=0, elementwise_affine=False),
}
SGD_SETTINGS: Json = {"optimizer": {"name": "sgd"}, "learning_rate": 0.3}
SETTINGS: list[Json] = [
    *({"optimizer": {"name": name}} for name in OPTIMIZERS),
    {"optimizer": {"name": "sgd", "momentum": 0.9}, "learning_rate": 0.1},
    {"optimizer": {"name": "sgd", "momentum": 0.8, "nesterov": True}, "learning_rate": 0.1},
    {"optimizer": {"name": "adam", "betas": [0.8, 0.9], "epsilon": 1e-3}, "learning_rate": 0.05},
    {"optimizer": {"name": "adamw"}, "learning_rate": 0.05, "weight_decay": 0.3},
    {"optimizer": {"name": "rmsprop", "alpha": 0.8, "epsilon": 1e-3}},
    {"optimizer": {"name": "adadelta", "rho": 0.7, "epsilon": 1e-3}},
    {"optimizer": {"name": "adam"}, "learning_rate": 0.05, "weight_l2": 0.1, "clip_norm": 0.6},
    {**SGD_SETTINGS, "schedule": {"name": "cosine", "warmup": 0.2}},
    {**SGD_SETTINGS, "schedule": {"name": "plateau", "patience": 0}, "learning_rate": 3.0},
    {**SGD_SETTINGS, "label_smoothing": 0.2},
    {**SGD_SETTINGS, "weight_l1": 0.01, "weight_l2": 0.05},
    {**SGD_SETTINGS, "hidden_l1": 0.05, "hidden_l2": 0.1},
    *({**SGD_SETTINGS, "activation": name} for name in ACTIVATIONS),
]


def flatten_tensor(tensor: torch.Tensor) -> list[float]:
    """Returns the values in row-major order, with weight matrices transposed to inputs × units."""
    return [round(value, 7) for value in tensor.detach().t().flatten().tolist()]


def build_network(activation: str) -> nn.Sequential:
    torch.manual_seed(0)
    layers = (
        nn.Linear(INPUT_COUNT, HIDDEN_WIDTH),
        ACTIVATIONS[activation](),
        nn.Linear(HIDDEN_WIDTH, CLASS_COUNT),
    )
    return nn.Sequential(*layers).double()


def build_optimizer(settings: Json, network: nn.Module, matrices: list[Any]) -> optim.Optimizer:
    """Applies weight decay to `matrices` only."""
    vectors = [param for param in network.parameters() if param.dim() == 1]
    torch_option_names = {"epsilon": "eps", "learning_rate": "lr"}
    options = {**settings["optimizer"], **settings}
    option_names = ["momentum", "nesterov", "betas", "epsilon", "alpha", "rho", "learning_rate"]
    options = {
        torch_option_names.get(key, key): options[key] for key in option_names if key in options
    }
    decay = {key: settings[key] for key in ["weight_decay"] if key in settings}
    groups = [{"params": matrices, **decay}, {"params": vectors, "weight_decay": 0}]
    return OPTIMIZERS[settings["optimizer"]["name"]](groups, **options)


def build_schedulers(settings: Json, optimizer: optim.Optimizer) -> tuple[Any, Any]:
    """Returns the per-step and the per-epoch scheduler. Either can be None."""
    schedule = settings.get("schedule", {"name": "constant"})
    warmup_step_count = int(schedule.get("warmup", 0) * STEP_COUNT)
    step_scheduler = epoch_scheduler = None
    if schedule["name"] == "cosine":
        phases = [
            lr_scheduler.LinearLR(
                optimizer, 1 / warmup_step_count, total_iters=warmup_step_count - 1
            ),
            lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT - warmup_step_count),
        ]
        step_scheduler = lr_scheduler.SequentialLR(optimizer, phases, [warmup_step_count])
    elif schedule["name"] == "plateau":
        epoch_scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=schedule["patience"])
    return step_scheduler, epoch_scheduler


def train_dense(
    settings: Json, x: torch.Tensor, y: torch.Tensor, weights: torch.Tensor | None
) -> Json:
    network = build_network(settings.get("activation", "relu"))
    initial_parameters = [flatten_tensor(param) for param in network.parameters()]
    matrices = [param for param in network.parameters() if param.dim() == 2]
    optimizer = build_optimizer(settings, network, matrices)
    step_scheduler, epoch_scheduler = build_schedulers(settings, optimizer)

    def compute_penalty(values: torch.Tensor, prefix: str) -> torch.Tensor:
        l1_factor, l2_factor = (settings.get(f"{prefix}_l{order}", 0) for order in (1, 2))
        return l1_factor * values.abs().sum() + l2_factor / 2 * values.square().sum()

    normalized_weights = torch.ones(ROW_COUNT) if weights is None else weights / weights.mean()
    losses, learning_rates = [], []
    for _ in range(EPOCH_COUNT):
        epoch_loss = 0.0
        for row_indices in torch.arange(ROW_COUNT).split(BATCH_SIZE):
            hidden = network[:2](x[row_indices])
            smoothing = settings.get("label_smoothing", 0.0)
            loss_function = nn.CrossEntropyLoss(reduction="none", label_smoothing=smoothing)
            loss = (
                loss_function(network[2](hidden), y[row_indices]) * normalized_weights[row_indices]
            ).mean()
            loss = loss + compute_penalty(hidden, "hidden") / BATCH_SIZE
            epoch_loss += loss.item() * BATCH_SIZE / ROW_COUNT
            optimizer.zero_grad()
            (loss + sum(compute_penalty(matrix, "weight") for matrix in matrices)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), settings.get("clip_norm", float("inf")))
            optimizer.step()
            learning_rate = optimizer.param_groups[0]["lr"]
            if step_scheduler:
                step_scheduler.step()
        losses.append(
            epoch_loss + sum(compute_penalty(matrix, "weight").item() for matrix in matrices)
        )
        learning_rates.append(learning_rate)
        if epoch_scheduler:
            epoch_scheduler.step(losses[-1])
    return {
        "settings": settings,
        "weights": None if weights is None else weights.tolist(),
        "start": initial_parameters,
        "end": [flatten_tensor(param) for param in network.parameters()],
        "losses": losses,
        "rates": learning_rates,
    }


def train_sparse(x: torch.Tensor, y: torch.Tensor) -> Json:
    """Trains the first layer as an `EmbeddingBag` with `SparseAdam`."""
    network = build_network("tanh")
    initial_parameters = [flatten_tensor(param) for param in network.parameters()]
    input_weights, *dense_parameters = network.parameters()
    embedding_table = input_weights.detach().t().contiguous()
    embedding_bag = nn.EmbeddingBag.from_pretrained(
        embedding_table, freeze=False, mode="sum", sparse=True
    )
    optimizers = optim.SparseAdam([embedding_bag.weight], 0.05), optim.Adam(dense_parameters, 0.05)
    for row_indices in torch.arange(ROW_COUNT).split(BATCH_SIZE) * EPOCH_COUNT:
        batch = x[row_indices].to_sparse_csr()
        preactivations = (
            embedding_bag(batch.col_indices(), batch.crow_indices()[:-1], batch.values())
            + dense_parameters[0]
        )
        for optimizer in optimizers:
            optimizer.zero_grad()
        nn.functional.cross_entropy(network[1:](preactivations), y[row_indices]).backward()
        for optimizer in optimizers:
            optimizer.step()
    settings = {"activation": "tanh", "learning_rate": 0.05}
    return {
        "settings": settings,
        "start": initial_parameters,
        "end": [flatten_tensor(param) for param in (embedding_bag.weight.t(), *dense_parameters)],
    }


def generate_training_cases() -> Json:
    rng = np.random.default_rng(0)
    x = torch.tensor(rng.standard_normal((ROW_COUNT, INPUT_COUNT)).round(2))
    y = torch.tensor(rng.integers(CLASS_COUNT, size=ROW_COUNT))
    weights = torch.tensor(rng.uniform(0.2, 5, ROW_COUNT).round(1))
    sparse_x = x * torch.tensor(rng.random((ROW_COUNT, INPUT_COUNT)) < 0.15)
    dense = [train_dense(settings, x, y, None) for settings in SETTINGS]
    dense.append(train_dense({**SGD_SETTINGS, "label_smoothing": 0.1}, x, y, weights))
    return {
        "made_with": f"torch {torch.__version__}",
        "x": x.tolist(),
        "sparse_x": sparse_x.tolist(),
        "y": y.tolist(),
        "dense": dense,
        "sparse": train_sparse(sparse_x, y),
    }


def compute_calibration_error(
    true_labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> float:
    # scikit-learn has an unweighted calibration curve and no calibration error, so repeat the rows.
    repeat_counts = (2 * weights).astype(int)
    is_correct, confidence = (
        (true_labels == predicted).repeat(repeat_counts),
        probabilities.max(1).repeat(repeat_counts),
    )
    bin_accuracy, bin_confidence = sklearn.calibration.calibration_curve(
        is_correct, confidence, n_bins=15
    )
    bin_counts = np.histogram(confidence, np.linspace(0, 1, 16))[0]
    return np.average(abs(bin_accuracy - bin_confidence), weights=bin_counts[bin_counts > 0])


def compute_precision_recall(
    true_labels: np.ndarray, predicted: np.ndarray, labels: np.ndarray, weight_options: Json
) -> Json:
    """Returns the per-class and averaged precision, recall and F1, and the support."""
    scores: Json = {}
    per_class_metrics = metrics.precision_recall_fscore_support(
        true_labels, predicted, labels=labels, zero_division=np.nan, **weight_options
    )
    for name, values in zip(
        ["precision", "class_accuracy", "f1", "support"], per_class_metrics, strict=True
    ):
        scores[name] = [None if np.isnan(value) else value for value in values.tolist()]
    for average in ["macro", "weighted"]:
        means = metrics.precision_recall_fscore_support(
            true_labels, predicted, average=average, zero_division=0, **weight_options
        )
        names = [f"{average}_{name}" for name in ["precision", "recall", "f1"]]
        scores.update(zip(names, means[:3], strict=True))
    return scores


def generate_logits(
    rng: np.random.Generator, class_count: int, is_degenerate: bool
) -> tuple[np.ndarray, np.ndarray]:
    true_labels = rng.integers(class_count - is_degenerate, size=60)
    logits = (
        rng.standard_normal((60, class_count)) + 1.5 * np.eye(class_count)[true_labels]
    ).round(3)
    # Duplicate rows create ties in the AUC. A degenerate case has one class with no rows and one
    # that is never predicted.
    logits[:10] = logits[10:20]
    logits[:, 0] -= 9 * is_degenerate
    return true_labels, logits


def compute_curves(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Json:
    """Returns the points of one class's curves, and its calibration bins."""
    options = {"sample_weight": weights, "drop_intermediate": False}
    false_positive_rates, recalls, _ = metrics.roc_curve(is_positive, scores, **options)
    precisions, *_ = metrics.precision_recall_curve(is_positive, scores, **options)
    points = zip(recalls[1:], false_positive_rates[1:], precisions[-2::-1], strict=True)
    bin_indices = np.digitize(scores, [0.01, 0.02, 0.05, *np.arange(1, 10) / 10])
    masks = [bin_indices == index for index in np.unique(bin_indices)]
    bins = [
        [np.average(values[mask], weights=weights[mask]) for values in (scores, is_positive)]
        for mask in masks
    ]
    return {"points": np.round(list(points), 7).tolist(), "bins": np.round(bins, 7).tolist()}


def generate_metrics_case(class_count: int, is_weighted: bool, is_degenerate: bool) -> Json:
    rng = np.random.default_rng(class_count)
    true_labels, logits = generate_logits(rng, class_count, is_degenerate)
    weights = rng.choice([0.5, 1, 2, 7], 60) if is_weighted else np.ones(60)
    probabilities, labels = softmax(logits, 1), np.arange(class_count)
    predicted, weight_options = logits.argmax(1), {"sample_weight": weights}

    scores = {
        "accuracy": metrics.accuracy_score(true_labels, predicted, **weight_options),
        "balanced_accuracy": metrics.balanced_accuracy_score(
            true_labels, predicted, **weight_options
        ),
        "mcc": metrics.matthews_corrcoef(true_labels, predicted, **weight_options),
        "kappa": metrics.cohen_kappa_score(true_labels, predicted, **weight_options),
        "log_loss": metrics.log_loss(true_labels, probabilities, labels=labels, **weight_options),
        "brier": metrics.brier_score_loss(
            true_labels, probabilities, labels=labels, **weight_options
        ),
        "confusion": metrics.confusion_matrix(
            true_labels, predicted, labels=labels, **weight_options
        ).tolist(),
    }
    scores |= compute_precision_recall(true_labels, predicted, labels, weight_options)
    scores["auc"] = [
        metrics.roc_auc_score(
            true_labels == class_index, probabilities[:, class_index], **weight_options
        )
        if class_index in true_labels
        else None
        for class_index in labels
    ]
    indicators = {label: true_labels == label for label in labels if label in true_labels}
    precisions = {
        label: metrics.average_precision_score(mask, probabilities[:, label], **weight_options)
        for label, mask in indicators.items()
    }
    scores["average_precision"] = [precisions.get(label) for label in labels]
    scores["macro_average_precision"] = np.mean(list(precisions.values()))
    if class_count > 2:
        scores["top_k_accuracy"] = [
            metrics.top_k_accuracy_score(
                true_labels, logits, k=k + 1, labels=labels, **weight_options
            )
            for k in range(class_count)
        ]
    if class_count > 2 and not is_degenerate:
        scores["macro_auc"] = metrics.roc_auc_score(
            true_labels, probabilities, multi_class="ovr", **weight_options
        )

    scores["calibration_error"] = compute_calibration_error(
        true_labels, predicted, probabilities, weights
    )
    return {
        "logits": logits.tolist(),
        "labels": true_labels.tolist(),
        "weights": weights.tolist() if is_weighted else None,
        "scores": scores,
        "curves": {
            int(label): compute_curves(mask, probabilities[:, label], weights)
            for label, mask in indicators.items()
        },
    }


def main() -> None:
    configurations = [(2, False), (4, False), (5, True)]
    cases = [
        generate_metrics_case(class_count, is_weighted, is_degenerate)
        for class_count, is_degenerate in configurations
        for is_weighted in (False, True)
    ]
    scores = {"made_with": f"scikit-learn {sklearn.__version__}", "cases": cases}
    for name, contents in [("training", generate_training_cases()), ("scores", scores)]:
        text = json.dumps(contents, separators=(",", ":"))
        Path(__file__).with_name(f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
