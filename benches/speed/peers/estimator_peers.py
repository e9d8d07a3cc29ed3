"""scikit-learn's MLPClassifier, and Klassa's estimator with the same network."""

from functools import partial
from typing import Any

import numpy as np
from workload import (
    Case,
    Variants,
    generate_epoch_data,
    generate_features,
    generate_labelled_rows,
    repeat_call,
)


def create_mlp_classifier(hidden_widths: list[int], epoch_count: int, **options: object) -> Any:  # noqa: ANN401
    from sklearn.neural_network import MLPClassifier

    limits = {"max_iter": epoch_count, "n_iter_no_change": epoch_count + 1}
    return MLPClassifier(hidden_widths, alpha=0, momentum=0, **limits, **options)


def build_sklearn_epochs(
    x: object, y: np.ndarray, hidden_widths: list[int], **options: object
) -> Variants:
    yield lambda epoch_count: create_mlp_classifier(hidden_widths, epoch_count, **options).fit(x, y)


def list_sklearn_options(shape: Case) -> dict[str, Any]:
    options = {"activation": shape["activation"], "solver": shape["optimizer"]["name"]}
    return options | {
        "batch_size": shape["batch_size"],
        "learning_rate_init": shape["learning_rate"],
    }


def build_sklearn_steps(case: Case) -> Variants:
    shape = case["shape"]
    x, y = generate_epoch_data(shape)
    return build_sklearn_epochs(x, y, shape["layers"][1:-1], **list_sklearn_options(shape))


def create_estimator(library: str, shape: Case, epoch_count: int) -> Any:  # noqa: ANN401
    """Returns Klassa's Python estimator, or scikit-learn's with the same network and training."""
    if library == "sklearn":
        return create_mlp_classifier(
            shape["layers"][1:-1], epoch_count, **list_sklearn_options(shape)
        )
    from klassa import KlassaClassifier

    names = ["layers", "activation", "optimizer", "learning_rate", "batch_size"]
    settings = {name: shape[name] for name in names}
    return KlassaClassifier(epochs=epoch_count, valid_fraction=0, device="flex", **settings)


def build_estimator_fit(library: str, case: Case) -> Variants:
    x, y = generate_labelled_rows(case["shape"], case["rows"])
    yield repeat_call(lambda: create_estimator(library, case["shape"], case["epochs"]).fit(x, y))


def build_estimator_predict(library: str, case: Case) -> Variants:
    shape = case["shape"]
    x, y = generate_labelled_rows(shape, max(shape["batch_size"], shape["layers"][-1]))
    model = create_estimator(library, shape, 1).fit(x, y)
    yield repeat_call(partial(model.predict_proba, generate_features(shape, case["rows"])))
