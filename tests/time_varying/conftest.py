import pytest


@pytest.fixture(params=["A", "B"])
def model(request):
    return request.param
