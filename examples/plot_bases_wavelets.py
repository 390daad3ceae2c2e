"""
Wavelets as a custom basis
==========================

``CustomBasis`` makes a basis of any functions. Here Haar wavelets meet Fourier series
and B-splines, on real curves that are mostly smooth and on simulated ones that jump.
The real ones are Adelaide's Mondays, from the R package fds by Shang and Hyndman.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skfda import FDataGrid
from skfda.representation.basis import BSplineBasis, CustomBasis, FourierBasis

from skfda_nrrr import NestedReducedRankRegression, compare_bases, plotting
from skfda_nrrr.datasets import fetch_adelaide

temperature, demand = (c.coordinates[0] for c in fetch_adelaide(return_X_y=True))
hours = demand.grid_points[0]


def haar(n_levels):
    """Return the constant and the wavelets of the first levels, on the grid."""
    rows = [np.ones(len(hours))]
    for level in range(n_levels):
        wavelet = np.repeat([1, -1], len(hours) // 2 ** (level + 1))
        rows.extend(np.kron(np.eye(2**level), wavelet))
    return CustomBasis(fdata=FDataGrid(rows, hours))


bases = {}
for n_levels in (3, 4):
    size = 2**n_levels
    bases[f"Haar, {size}"] = haar(n_levels)
    bases[f"B-splines, {size}"] = BSplineBasis(n_basis=size)
    bases[f"Fourier, {size + 1}"] = FourierBasis(n_basis=size + 1)

# %%
# The simulated load is switched every three hours, to a level that follows the
# temperature at the time.

rng = np.random.default_rng(0)
levels = temperature.data_matrix.reshape(-1, 8, 6).mean(axis=2)
load = np.repeat(levels, 6, axis=1) + rng.normal(0, 0.3, (len(levels), len(hours)))
responses = {"Demand": demand, "Switched load (simulated)": FDataGrid(load, hours)}

# %%
figure, axes = plt.subplots(2, 2, figsize=(10, 6), layout="constrained")
for (name, y), (left, right) in zip(responses.items(), axes, strict=True):
    table = compare_bases(NestedReducedRankRegression(cv=5), temperature, y, bases)
    print(f"{name}\n{table[['error', 'difference', 'difference_se']].round(2)}\n")
    left.plot(hours, y.data_matrix[::100, :, 0].T, linewidth=0.8)
    left.set(title=name, xlabel="Hour")
    plotting.plot_basis_comparison(table, ax=right)
plt.show()

# %%
# At each size, Haar wavelets lose on demand, whose slopes they turn into steps. They
# win on the switched load, because its jumps fall where theirs do.
