"""Feeds the raw values that pandas reads from a CSV file to an exported model.

Prints the outputs as JSON. A column is converted only as the model's metadata says.
"""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd

DTYPES = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": np.float64}


def select_input(table: pd.DataFrame, name: str, description: str) -> pd.Series | pd.DataFrame:
    if name == "features":
        return table
    cells = table[name.removesuffix(":bound")]
    if name.endswith(":bound"):
        return cells.str[0].map({"<": -1, ">": 1}).fillna(0)
    if "days since 1970-01-01" in description:
        return (pd.to_datetime(cells) - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    if "does not parse times" in description:
        return pd.to_timedelta(cells).dt.total_seconds()
    if "the number without" in description:
        return pd.to_numeric(cells.str.replace(r"[^-\d.]", "", regex=True))
    if "text such as NA" in description:
        return pd.to_numeric(cells, errors="coerce")
    return cells


def main() -> None:
    model_path, csv_path = sys.argv[1:]
    onnx.checker.check_model(model_path, full_check=True)
    session = onnxruntime.InferenceSession(model_path)
    metadata = session.get_modelmeta().custom_metadata_map
    parsed_table = pd.read_csv(csv_path)
    text_table = pd.read_csv(csv_path, dtype=str, keep_default_na=False)
    inputs = {}
    for input_info in session.get_inputs():
        description = metadata.get(f"input:{input_info.name}", "")
        table = text_table if "do not read them as" in description else parsed_table
        values = select_input(table, input_info.name, description)
        inputs[input_info.name] = values.to_numpy(DTYPES[input_info.type])
    empty_labels, _ = session.run(None, {name: values[:0] for name, values in inputs.items()})
    assert len(empty_labels) == 0
    labels, probabilities = session.run(["label", "probabilities"], inputs)
    json.dump([labels.tolist(), probabilities.ravel().tolist()], sys.stdout)


if __name__ == "__main__":
    main()
