import pytest

from skfda_nrrr import NestedReducedRankRegression
from skfda_nrrr.datasets import fetch_adelaide

from ..simulated import smooth_problem


@pytest.fixture(scope="session")
def adelaide(data_folder):
    return fetch_adelaide(return_X_y=True)


@pytest.fixture(scope="session")
def problem():
    return smooth_problem(80)[:2]


@pytest.fixture(scope="session")
def model(problem):
    return NestedReducedRankRegression().fit(*problem)
