"""The accuracy of nested reduced-rank regression."""

import numpy as np
from skfda import FDataGrid
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

from skfda_nrrr import AdditiveExpansion, FunctionOnFunctionRegression
from skfda_nrrr import NestedReducedRankRegression as Nested
from skfda_nrrr.datasets import fetch_adelaide
from skfda_nrrr.metrics import relative_prediction_error

from ..nested import studies


def show(name, *values):
    print(f"  {name:<56}", *(f"{value:8.4g}" for value in values), flush=True)


def main():
    print("\nAdelaide: test error")
    X, y = fetch_adelaide(return_X_y=True)
    show("Defaults", studies.adelaide_error(Nested(), X, y))
    for kind in ("scattered", "blocks"):
        a, b = studies.adelaide_with_gaps(X, y, kind)
        show(f"Gaps: {kind}", studies.adelaide_error(Nested(), a, y, observed=b))
    temperature = fetch_adelaide(center=False).data
    show("Uncentred temperatures", studies.adelaide_error(Nested(), temperature, y))
    X_flat, y_flat = (c.data_matrix.reshape(508, -1) for c in (temperature, y))
    ridge = RidgeCV(np.logspace(0, 6, 25)).fit(X_flat[:400], y_flat[:400])
    flat = FDataGrid(y_flat[400:]), FDataGrid(ridge.predict(X_flat[400:]))
    show("RidgeCV on those", relative_prediction_error(*flat))
    general = FunctionOnFunctionRegression(nonlinear=True)
    show("The nonlinear general model", studies.adelaide_error(general, temperature, y))
    pipeline = make_pipeline(AdditiveExpansion(), Nested())
    show("With the expansion", studies.adelaide_error(pipeline, temperature, y))
    table = studies.with_trend_and_season(temperature)
    show("With trend and season too", studies.adelaide_error(pipeline, table, y))

    print("\nSimulations, 12 draws: error on training and new samples, right rx and ry")
    for name, size in studies.SIMULATIONS.items():
        show(name, *studies.recovery(size))
    print("\nSmooth surface: squared error with smoothing, over that of ridge alone")
    show("30 B-splines", studies.smoothing_gain())
    print("\nSparse curves: R² of the dense fit and of the sparse one")
    show("8 to 30 of 300 points", *studies.sparse_scores()[:2])
