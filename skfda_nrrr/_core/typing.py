"""Type aliases used across the package."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Split = tuple[Ints, Ints]  # The samples that a fold trains on, and those it holds out.
