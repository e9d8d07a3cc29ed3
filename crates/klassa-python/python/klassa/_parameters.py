"""The estimator's parameters, and their conversion for the native module."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ._labels import format_labels

Options = Mapping[str, Any]
Columns = Sequence[str | int] | str
#: A goal such as "recall:fraud=0.8".
Decision = str
#: A path, a pandas frame, or costs by true class and then by predicted class.
CostMatrix = Any

COLUMN_PARAMETERS = ("ignore", "categorical", "numeric", "text", "missing_values")
CELL_PARAMETERS = ("on_invalid", "case_sensitive", "dates", "decimal")
FILE_PARAMETERS = ("delimiter", "header", "skip", "sheet", "index_base")
DATA_PARAMETERS = COLUMN_PARAMETERS + CELL_PARAMETERS + FILE_PARAMETERS
PYTHON_PARAMETERS = ("decision", "cost_matrix", "random_state", "warm_start", "verbose")


@dataclass(eq=False, repr=False)
class Parameters(BaseEstimator):
    """Every field is a constructor parameter. `None` leaves the choice to the library."""

    hidden: Sequence[int | Options] | None = None
    layers: Sequence[int | Options] | None = None
    effort: Literal["fast", "default", "best"] | None = None
    widths: Sequence[int] | None = None
    search: float | None = None
    trials: int | None = None
    members: int | None = None
    activation: str | None = None
    init: str | Options | None = None
    optimizer: str | Options | None = None
    learning_rate: float | None = None
    schedule: str | Options | None = None
    clip_norm: float | None = None
    batch_size: int | None = None
    epochs: int | None = None
    shuffle: bool | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    decision: Decision | None = None
    cost_matrix: CostMatrix = None
    label_smoothing: float | None = None
    weight_l1: float | None = None
    weight_l2: float | None = None
    weight_decay: float | None = None
    hidden_l1: float | None = None
    hidden_l2: float | None = None
    input_noise: float | None = None
    hidden_noise: float | None = None
    input_dropout: float | None = None
    hidden_dropout: float | None = None
    valid_fraction: float | None = None
    random_folds: bool | None = None
    stop_on: str | None = None
    patience: int | None = None
    time_limit: float | None = None
    monitors: Sequence[str] | None = None
    seed: int | None = None
    random_state: int | np.random.RandomState | None = None
    device: str | None = None
    threads: int | None = None
    precision: Literal["f32", "bf16"] | None = None
    memory: int | None = None
    replay: bool | None = None
    ignore: Columns | None = None
    categorical: Columns | None = None
    numeric: Columns | None = None
    text: Columns | None = None
    missing_values: Sequence[str | float] | None = None
    on_invalid: Literal["error", "missing"] | None = None
    case_sensitive: bool | None = None
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    delimiter: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None
    index_base: int | None = None
    warm_start: bool = False
    verbose: bool | None = None

    def _collect_settings(self) -> dict[str, Any]:
        """Returns the parameters that the library's `Mlp` has."""
        settings = {name: getattr(self, name) for name in SETTING_NAMES}
        if isinstance(self.class_weight, Mapping):
            settings["class_weight"] = name_classes(self.class_weight)
        if self.seed is None and isinstance(self.random_state, int | np.integer):
            settings["seed"] = self.random_state
        elif self.seed is None and self.random_state is not None:
            settings["seed"] = check_random_state(self.random_state).randint(2**31)
        return settings

    def _collect_data_options(self) -> dict[str, Any]:
        """Returns the parameters that the library's `DataFile` has."""
        options = {name: getattr(self, name) for name in (*DATA_PARAMETERS, "threads")}
        for name in COLUMN_PARAMETERS:
            values = [] if options[name] is None else options[name]
            options[name] = [str(value) for value in ([values] if np.isscalar(values) else values)]
        return options


SETTING_NAMES = [
    field.name
    for field in fields(Parameters)
    if field.name not in DATA_PARAMETERS + PYTHON_PARAMETERS
]


def name_classes(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    names = format_labels(np.fromiter(mapping, object))
    return dict(zip(names, mapping.values(), strict=True))


def format_decision(decision: Decision | None, cost_matrix: CostMatrix) -> str:
    if cost_matrix is None:
        return format_parameters({"decision": decision})
    if decision is not None:
        raise ValueError("`decision` conflicts with `cost_matrix`; give either, not both")
    if isinstance(cost_matrix, str | os.PathLike):
        return format_parameters({"cost_matrix": os.fspath(cost_matrix)})
    rows = cost_matrix.to_dict("index") if hasattr(cost_matrix, "to_dict") else cost_matrix
    if not isinstance(rows, Mapping) or not all(isinstance(row, Mapping) for row in rows.values()):
        raise TypeError(
            "`cost_matrix` must be a path, a pandas frame indexed by true class, "
            "or a dictionary of costs by true class and then by predicted class"
        )
    costs = {true_class: name_classes(row) for true_class, row in name_classes(rows).items()}
    return format_parameters({"decision": costs})


def convert_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not supported")


JSON_ENCODER = json.JSONEncoder(allow_nan=False, default=convert_value)


def format_parameters(parameters: Mapping[str, Any]) -> str:
    """Returns a JSON object of the parameters that are not `None`."""

    def format_entry(name: str, value: Any) -> str:
        try:
            return f'"{name}": {JSON_ENCODER.encode(value)}'
        except (TypeError, ValueError) as error:
            raise type(error)(f"invalid `{name}` {value!r}: {error}") from None

    entries = (format_entry(*entry) for entry in parameters.items() if entry[1] is not None)
    return f"{{{', '.join(entries)}}}"
