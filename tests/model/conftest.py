import numpy as np
import polars as pl
import pytest
from support import loans, quick_fit


def mixed(rows, seed):
    """Loans, with a column for each further way that a value becomes inputs."""
    generator = np.random.default_rng(seed)
    shop = generator.integers(0, 30, rows)
    return loans(rows, seed).with_columns(
        pl.col("loss") + np.sin(shop * 5.0),
        town=pl.Series([f"Town {at}" for at in generator.integers(0, 20, rows)]),
        store_id=shop,
        postcode=pl.Series([f"00{at}" for at in generator.integers(100, 104, rows)]),
        seen=np.datetime64("2023-01-01T00:00", "us") + generator.integers(0, 10**7, rows) * 10**6,
    )


@pytest.fixture(scope="session", params=["default", "loss", "home"])
def study(request):
    """A search on two classes, a number and three classes."""
    options = {"vary": None, "set": {"epochs": 6}, "effort": "quick", "folds": 2}
    return quick_fit(mixed(600, 0), request.param, independent=True, **options)


@pytest.fixture(scope="session")
def fresh():
    """New rows, some with blanks and values that training never saw."""
    rows, at = mixed(200, 1), pl.int_range(200)
    odd = {"town": "Nowhere", "store_id": 77, "income": 1e9, "postcode": "00999"}
    rows = rows.with_columns(
        pl.when(at % 20 == place).then(pl.lit(value)).otherwise(name).alias(name)
        for place, (name, value) in enumerate(odd.items())
    )
    return rows.with_columns(
        pl.when(at % 20 != 5 + place).then(name) for place, name in enumerate(rows.columns)
    )
