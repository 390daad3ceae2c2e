import json
from pathlib import Path

import pytest


def _read(name):
    return json.loads((Path(__file__).parent / name).read_text())


@pytest.fixture(scope="session")
def toy():
    return _read("pcorr_toy.json")


@pytest.fixture(scope="session")
def weather_fits():
    return _read("weather_fits.json")
