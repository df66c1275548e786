import matplotlib.pyplot as plt
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def trials_from():
    def make(outcomes, **columns):
        """Each model has a string of 0s and 1s for each training seed."""
        rows = [
            (model, "paper", seed, "bin", trial, success == "1", False)
            for model, seeds in outcomes.items()
            for seed, own in enumerate(seeds)
            for trial, success in enumerate(own)
        ]
        names = ["model", "protocol", "seed", "target", "trial", "success", "collided"]
        return pd.DataFrame(rows, columns=names).assign(**columns)

    return make
