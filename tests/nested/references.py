"""What the R package NRRR gave. Each file's `about` field says how."""

import json
from pathlib import Path

import numpy as np
from skfda.representation.basis import BSplineBasis

from ..simulated import PUBLISHED

PUBLISHED_ADELAIDE = PUBLISHED | {
    "x_basis": BSplineBasis(n_basis=30),
    "y_basis": BSplineBasis(n_basis=30),
}


def load(name):
    return json.loads(Path(__file__).with_name(f"r_{name}.json").read_text())


def adelaide_splits():
    folds = load("adelaide_folds")["folds"]
    return [(np.setdiff1d(np.arange(400), fold), np.array(fold)) for fold in folds]
