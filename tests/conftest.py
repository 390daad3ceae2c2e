import os
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

plt.switch_backend("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=10, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("SKFDA_NRRR_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SKFDA_NRRR_DATA does not name a folder of real data sets")
    return Path(folder)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
