"""Results of the R package tvRRR, stored in reference/."""

import json
from pathlib import Path

import numpy as np

NAMES = ["A", "A_u", "B", "B_u"]


def load(name):
    path = Path(__file__).parent / "reference" / f"tvrrr_{name}.json"
    return json.loads(path.read_text(), object_hook=_with_arrays)


def _with_arrays(mapping):
    return {k: np.array(v) if isinstance(v, list) else v for k, v in mapping.items()}


def rows(reference, held_out=False):
    """Return X, y and exog for the training rows, or for the others."""
    n = reference["n_train"]
    part = slice(n, None) if held_out else slice(n)
    return [None if reference[k] is None else reference[k][part] for k in "Xyu"]
