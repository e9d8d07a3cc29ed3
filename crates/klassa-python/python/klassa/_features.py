"""Converting `X` to one of the forms that the native module reads."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils import check_array

#: A table, an array, a sparse matrix, or the path of a file or a directory.
Features = Any


def is_path(x: object) -> bool:
    return isinstance(x, str | os.PathLike)


def convert_features(x: Features) -> Any:
    """Returns a list of paths, an Arrow stream, a sparse matrix or a two-dimensional array."""
    if is_path(x):
        return [os.fspath(x)]
    if isinstance(x, list | tuple) and x and all(isinstance(path, os.PathLike) for path in x):
        return [os.fspath(path) for path in x]
    if type(x) is np.ndarray and x.ndim == 2 and x.size and x.dtype in (np.float32, np.float64):
        return x
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.DataFrame):
        # Converting each column leaves out the index, and isolates a column of mixed types.
        columns = [convert_column(values) for _, values in x.items()]
        return pa.table(columns, names=[str(name) for name in x.columns])
    if hasattr(x, "__arrow_c_stream__") and len(getattr(x, "shape", (0, 0))) == 2:
        return x
    if hasattr(x, "npartitions"):
        raise TypeError("`X` is a Dask collection; pass it to the functions in `klassa.dask`")
    if isinstance(x, list | tuple) and any(isinstance(cell, str) for cell in np.ravel(x[:1])):
        x = np.array(x, dtype=object)
    x = check_array(x, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if sparse.issparse(x) or x.dtype.kind not in "biuf" or x.dtype in (np.float32, np.float64):
        return x
    return x.astype(np.float32 if x.dtype.itemsize <= 2 else np.float64)


def convert_column(values: Any) -> Any:
    """Returns an Arrow array. Values of mixed types become text, as in a CSV file."""
    # PyArrow takes several times as long to inspect a short Series as to convert its array.
    if isinstance(getattr(values, "dtype", None), np.dtype) and hasattr(values, "to_numpy"):
        values = values.to_numpy()
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        if hasattr(values, "sparse"):
            return convert_column(values.sparse.to_dense())
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def needs_table(array: np.ndarray) -> bool:
    """Returns whether `array` has text or missing values, which only a table can hold."""
    with np.errstate(all="ignore"):
        return array.dtype.kind != "f" or not np.isfinite(array.sum())


def convert_to_table(array: np.ndarray, names: Sequence[str]) -> pa.Table:
    return pa.table([convert_column(column) for column in array.T], names=list(names))


def list_column_names(table: Any) -> list[str]:
    return [str(name) for name in getattr(table, "column_names", None) or table.columns]


def split_sparse_matrix(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Returns the values, column indices, row offsets and column count of a CSR matrix."""
    indices, offsets = (
        np.ascontiguousarray(part, np.int64) for part in (matrix.indices, matrix.indptr)
    )
    return np.ascontiguousarray(matrix.data, np.float32), indices, offsets, matrix.shape[1]
