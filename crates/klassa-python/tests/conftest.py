import numpy as np
import pandas as pd
import pytest


def generate_frame(row_count, seed=0):
    """Returns raw columns of several types, and a noisy label in the column `kind`."""
    rng = np.random.default_rng(seed)
    size, shop = rng.normal(size=row_count).round(3), rng.integers(50, size=row_count)
    score = size + (shop % 3 == 0) + rng.normal(size=row_count) / 2
    return pd.DataFrame(
        {
            "size": np.where(rng.random(row_count) < 0.05, np.nan, size),
            "visits": pd.array(np.where(shop == 7, None, shop % 9), "Int64"),
            "shop": pd.Categorical([f"s{index}" for index in shop]),
            "colour": rng.choice(["red", "green", None], row_count),
            "member": rng.random(row_count) < 0.5,
            "joined": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(400, size=row_count), "D"),
            "kind": np.select([score > 1.6, score > 0.3], ["rare", "medium"], "common"),
        }
    )


@pytest.fixture(scope="session")
def create_frame():
    return generate_frame


@pytest.fixture
def frame():
    return generate_frame(600)
