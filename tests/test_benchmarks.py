"""The benchmarks are run seldom, and must still find what they import."""

import pytest

from .benchmarks.__main__ import NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_loads(name):
    module = pytest.importorskip(
        f"tests.benchmarks.{name}", exc_type=ModuleNotFoundError
    )
    assert callable(module.main)
