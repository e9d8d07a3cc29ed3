import subprocess
import sys

import klassa
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from klassa import KlassaClassifier
from scipy import sparse


def create_model(**parameters):
    return KlassaClassifier(effort="fast", epochs=4, **parameters)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
@pytest.mark.parametrize("labels", [[7, 0, 3], [250, 2, 100]])
def test_integer_labels_keep_their_values_and_type(labels, dtype):
    x, y = np.eye(3).repeat(20, axis=0), np.repeat(labels, 20).astype(dtype)
    predictions = KlassaClassifier(hidden=[], epochs=50, learning_rate=0.1).fit(x, y).predict(x)
    assert predictions.dtype == dtype
    assert predictions.tolist() == y.tolist()


def test_every_table_library_and_the_csv_give_one_model(frame, tmp_path):
    path = tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    expected = create_model().fit(path, "kind").predict_proba(path)
    indexed = frame.set_axis(pd.Index(np.arange(600)[::-1], name="key"))
    for table in (indexed, pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        np.testing.assert_array_equal(
            create_model().fit(table, "kind").predict_proba(table), expected
        )
    model = create_model().fit(frame.drop(columns="kind"), frame["kind"])
    np.testing.assert_array_equal(model.predict_proba(frame[frame.columns[::-1]]), expected)


def test_model_moves_between_python_and_the_command(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = create_model(decision="f1").fit(frame.drop(columns="kind"), frame["kind"])
    model.save(tmp_path / "python.klassa")

    def run_command(arguments):
        command = [sys.executable, "-m", "klassa", *arguments.split()]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    assert (
        run_command("predict python.klassa rows.csv").split()[1:] == model.predict(frame).tolist()
    )
    run_command("train rows.csv --target kind --effort fast --epochs 4 --decision f1")
    loaded = klassa.load(tmp_path / "model.klassa")
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert loaded.score(frame) == model.score(frame)


def test_array_layout_and_type_do_not_change_predictions():
    x = np.random.default_rng(0).integers(-5, 5, (200, 4))
    model = KlassaClassifier(hidden=[8], epochs=3).fit(x, x[:, 0] > 0)
    expected = model.predict_proba(x)
    unaligned = np.frombuffer(b"\0" + x.astype(float).tobytes(), offset=1).reshape(x.shape)
    strided = np.repeat(x, 2, axis=1).astype(np.float32)[:, ::2]
    for variant in (
        np.asfortranarray(x, float),
        strided,
        unaligned,
        x.astype(">f8"),
        x.tolist(),
        sparse.coo_array(x),
    ):
        np.testing.assert_allclose(model.predict_proba(variant), expected, atol=1e-6)


def test_array_may_have_missing_values_and_ignored_columns():
    x = np.random.default_rng(0).normal(size=(400, 3))
    y = x[:, 1] > 0
    x[y, 0] = np.nan
    model = KlassaClassifier(effort="fast", ignore=[1]).fit(x, y)
    assert list(model.columns_) == ["0", "2"]
    assert model.predict(np.array([[np.nan, -9, 0], [0.5, 9, 0]])).tolist() == [True, False]


@pytest.mark.parametrize(
    "values",
    [
        [False, True],
        [-3, 10],
        [2.0, 10.0],
        ["01", "1"],
        np.array(["2024-01-01", "2025-01-01"], "datetime64[D]"),
    ],
)
def test_labels_come_back_in_their_own_type(values):
    y = np.tile(values, 20)
    x = (y == y[1]).astype(float)[:, None]
    predicted = KlassaClassifier(effort="fast").fit(x, y).predict(x)
    assert predicted.dtype == y.dtype
    np.testing.assert_array_equal(predicted, y)


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"learning_rate": -1}, ValueError, "`learning_rate` must be above 0"),
        ({"epochs": "many"}, ValueError, "invalid `epochs`"),
        ({"hidden": object()}, TypeError, "invalid `hidden`"),
        ({"ignore": ["sizes"]}, ValueError, 'did you mean "size"'),
        ({"decision": "recall:fraud=0.8"}, ValueError, '"fraud", which is not a class'),
        ({"cost_matrix": np.eye(3)}, TypeError, "`cost_matrix` must be"),
    ],
)
def test_invalid_parameter_is_named(frame, parameters, error, message):
    with pytest.raises(error, match=message):
        KlassaClassifier(**parameters).fit(frame, "kind")


def test_invalid_data_names_its_column_and_row(frame):
    model = create_model().fit(frame, "kind")
    sizes = frame["size"].astype(object)
    sizes[17] = "huge"
    with pytest.raises(ValueError, match='row 17: column "size": "huge"'):
        model.predict(frame.assign(size=sizes))
    with pytest.raises(ValueError, match='no column named "shop"'):
        model.predict(frame.drop(columns="shop"))
    with pytest.raises(ValueError, match="row 5: `y` has no label"):
        create_model().fit(frame, frame["kind"].mask(frame.index == 5))
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        model.predict("absent.csv")
