"""Converting labels to class names, and class names back to labels of their own type."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.utils import column_or_1d

from ._features import convert_column


@dataclass
class EncodedLabels:
    """The distinct labels, and each row's index in them."""

    values: np.ndarray
    indices: np.ndarray
    column_name: str | None

    def to_native(self) -> tuple[list[str], np.ndarray, bool, str | None]:
        are_integers = self.values.dtype.kind in "iu"
        return format_labels(self.values), self.indices, are_integers, self.column_name


def format_labels(values: np.ndarray) -> list[str]:
    if values.dtype.kind in "iuU":
        return [*map(str, values.tolist())]
    return [
        str(value).lower() if isinstance(value, bool | np.bool_) else str(value) for value in values
    ]


def find_distinct_labels(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct values, and each row's index in them."""
    if array.dtype.kind in "iu" and len(array) and array.min() >= 0 and array.max() < len(array):
        # Small integers need no hashing. PyArrow would also import pandas, which takes a second.
        is_present = np.bincount(array.astype(np.intp, copy=False)) > 0
        indices = np.cumsum(is_present, dtype=np.uint32) - np.uint32(1)
        return np.flatnonzero(is_present).astype(array.dtype), indices[array]
    encoded = pc.dictionary_encode(convert_column(array))
    if encoded.null_count:
        raise ValueError(f"row {pc.index(encoded.is_null(), True)}: `y` has no label")
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    indices = encoded.indices.to_numpy().astype(np.uint32)
    first_rows = np.empty(len(encoded.dictionary), np.intp)
    first_rows[indices[::-1]] = np.arange(len(indices))[::-1]
    return array[first_rows], indices


def encode_labels(y: Any, classes: Any = None) -> EncodedLabels:
    """Encodes `y`. Each of `classes` is a class, even if no row has it."""
    name = getattr(y, "name", None)
    array = np.asarray(y)
    if array.ndim != 1 or array.dtype.kind == "c":
        array = column_or_1d(array, warn=True)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.flatnonzero(~np.isfinite(array))[0]
        raise ValueError(f"row {row}: `y` is {array[row]}, but a label must not be NaN or infinity")
    if array.dtype.kind == "f" and (array % 1).any():
        row = np.flatnonzero(array % 1)[0]
        raise ValueError(
            f"Unknown label type: continuous. Row {row} of `y` is {array[row]}; "
            "if the labels are codes, pass them as strings"
        )
    row_count = len(array)
    if classes is not None:
        array = np.concatenate([array, np.asarray(classes)])
    values, indices = find_distinct_labels(array)
    column_name = name if isinstance(name, str) and name else None
    return EncodedLabels(values, indices[:row_count], column_name)


def parse_class_names(names: list[str]) -> np.ndarray:
    """Returns `names` as booleans or numbers if all are written that way, else as strings."""
    if {name.lower() for name in names} == {"false", "true"} and len(names) == 2:
        return np.array([name.lower() == "true" for name in names])
    for dtype in (np.int64, np.float64):
        try:
            values = np.array(names).astype(dtype)
        except (ValueError, OverflowError):
            continue
        if format_labels(values) == names:
            return values
    return np.array(names, dtype=object)


def restore_labels(
    names: list[str], values: np.ndarray, class_indices: list[int | None]
) -> np.ndarray:
    """Returns a label for each class of `names`, from `values` and the class index of each."""
    positions: dict[int | None, int] = {}
    for position, (text, index) in enumerate(
        zip(format_labels(values), class_indices, strict=True)
    ):
        # Of several spellings of a class, the one that the model names it by is returned.
        if index not in positions or (index is not None and names[index] == text):
            positions[index] = position
    if not all(index in positions for index in range(len(names))):
        return parse_class_names(names)
    return values[[positions[index] for index in range(len(names))]]


def sort_labels(labels: np.ndarray) -> np.ndarray:
    """Returns the order that scikit-learn expects of `classes_`."""
    try:
        return np.argsort(labels)
    except TypeError:
        return np.arange(len(labels))
