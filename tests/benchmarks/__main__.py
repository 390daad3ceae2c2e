"""Run the benchmarks: `python -m tests.benchmarks [name ...]`."""

import importlib
import os
import sys

NAMES = (
    "nested_speed",
    "nested_scale",
    "nested_accuracy",
    "chunks",
    "general",
    "general_speed",
    "studies",
    "guesses",
    "models",
    "kernels",
    "coverage",
    "time_varying",
    "forecasts",
    "horizons",
    "dtw",
    "every_call",
)

if __name__ == "__main__":
    # Before NumPy loads, so that peers and child processes also get one thread.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    for name in sys.argv[1:] or NAMES:
        importlib.import_module(f"tests.benchmarks.{name}").main()
