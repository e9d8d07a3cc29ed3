"""Loads benchmark tables, each a directory with train.csv and test.csv, plain or gzipped."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass
class Table:
    """The splits of one table, with the labels in the column `target`."""

    name: str
    train: pd.DataFrame
    test: pd.DataFrame
    column_types: dict[str, list[str]]

    def find_rare_class(self) -> object:
        return self.train["target"].value_counts().idxmin()


def load_tables(directories: list[Path]) -> list[Table]:
    """Returns every table below `directories`, the smallest first."""
    tables = []
    for train_path in (path for root in directories for path in root.glob("*/train.csv*")):
        types_path = train_path.with_name("columns.json")
        column_types = json.loads(types_path.read_text()) if types_path.exists() else {}
        test_path = next(train_path.parent.glob("test.csv*"))
        splits = [pd.read_csv(path, low_memory=False) for path in (train_path, test_path)]
        tables.append(Table(train_path.parent.name, splits[0], splits[1], column_types))
    return sorted(tables, key=lambda table: len(table.train))


def parse_arguments() -> argparse.Namespace:
    """Returns the `tables`, the number of `seeds` and `runs_peers` from the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-catboost", dest="runs_peers", action="store_false")
    arguments = parser.parse_args()
    arguments.tables = load_tables(arguments.tables)
    return arguments
