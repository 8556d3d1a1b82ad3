import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def houses(run):
    """Writes houses.csv, whose price is a plain function of the other columns."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(50, 200, 200).round(3),
            "city": rng.choice(["Paris", "Lyon", "Nice"], 200),
            "garden": rng.choice([True, False], 200),
        }
    )
    frame["price"] = 2000 * frame.area + 90_000 * (frame.city == "Paris") + 30_000 * frame.garden + 0.5
    frame.to_csv("houses.csv", index=False)
    return frame
