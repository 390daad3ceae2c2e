"""Runs an R package beside ours, where it is installed."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np


def has_package(name):
    if shutil.which("Rscript") is None:
        return False
    check = subprocess.run(["Rscript", "-e", f"library({name})"], capture_output=True)
    return check.returncode == 0


def run_script(name, matrices, *arguments):
    """Give a script a folder of matrices, and return the numbers that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        for label, matrix in matrices.items():
            np.savetxt(Path(folder) / f"{label}.txt", matrix)
        command = [
            "Rscript",
            Path(__file__).with_name(name),
            folder,
            *map(str, arguments),
        ]
        return [float(word) for word in subprocess.check_output(command).split()]
