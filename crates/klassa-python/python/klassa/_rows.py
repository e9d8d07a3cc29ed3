"""Assembling features, labels, weights, groups and times into native rows."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from scipy import sparse

from . import _features, _native
from ._labels import EncodedLabels, encode_labels
from ._parameters import COLUMN_PARAMETERS, format_parameters

Purpose = Literal["predict", "score", "fit"]


@dataclass
class RowValues:
    """What belongs to each row besides its features. A string names a column of the features."""

    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    time: Any = None
    #: Classes that `y` need not have.
    classes: Any = None


def create_rows(
    x: Any, values: RowValues, options: dict[str, Any], purpose: Purpose, array_names: list[str]
) -> tuple[_native.Rows, EncodedLabels | None]:
    """Returns the rows of the converted features `x`, and any labels that were given as values.

    If `x` is an array that only a table can represent, its columns get `array_names`.
    """
    columns = {
        "target": values.y,
        "weight": values.sample_weight,
        "group": values.groups,
        "time": values.time,
    }
    options = options | {key: name for key, name in columns.items() if isinstance(name, str)}
    y, weights, groups, times = (
        None if isinstance(value, str) else value for value in columns.values()
    )
    has_column_options = any(options.get(name) for name in (*COLUMN_PARAMETERS, *columns))
    if sparse.issparse(x):
        if has_column_options:
            raise ValueError(
                "`X` is sparse, so no parameter can name its columns or missing values"
            )
        x = _features.split_sparse_matrix(x)
    elif isinstance(x, np.ndarray) and (has_column_options or _features.needs_table(x)):
        if x.dtype.kind == "f":
            # An array of numbers has no identifiers or codes to infer.
            typed_names = {*options.get("categorical", []), *options.get("text", [])}
            options["numeric"] = [name for name in array_names if name not in typed_names]
        x = _features.convert_to_table(x, array_names)
    labels = None if y is None else encode_labels(y, values.classes)
    rows = _native.Rows(
        x,
        format_parameters(options),
        purpose,
        None if labels is None else labels.to_native(),
        convert_weights(weights),
        *(convert_keys(*pair) for pair in [("groups", groups), ("time", times)]),
    )
    return rows, labels


def convert_weights(sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`sample_weight` must be numbers: {error}") from None
    if weights.ndim != 1:
        raise ValueError(f"`sample_weight` must have one value per row, got shape {weights.shape}")
    if len(weights) and not weights.any():
        raise ValueError("`sample_weight` must contain a positive value, but every weight is zero")
    return weights


def convert_keys(name: str, values: Any) -> pa.Table | None:
    return None if values is None else pa.table({name: _features.convert_column(values)})
