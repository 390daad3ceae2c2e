"""Small fits that call every kernel. Run as a script, it prints what they called."""

import json
import sys

import numpy as np
from skfda import FDataGrid
from skfda.misc.metrics import PairwiseMetric

import skfda_nrrr as nrrr
from skfda_nrrr._kernels.filters import FilterBank

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 8, 3)).cumsum(axis=1)
Y = X[..., :2] + RNG.normal(size=(20, 8, 2))
HOLES = RNG.random(X.shape) < 0.15
SPARSE = RNG.random(X.shape).argsort(axis=1) > 2
WIDE = RNG.normal(size=(6, 90, 3))


def results():
    sizes = {"rank": 2, "x_rank": 2, "y_rank": 1, "alpha": 1, "tol": 1e-9}
    tensor = nrrr.NestedReducedRankTensorRegression(**sizes)
    yield tensor.fit(X, Y).predict(X)
    yield tensor.fit(WIDE, Y[:6]).predict(WIDE)
    gappy = FDataGrid(np.where(HOLES, np.nan, X), range(8))
    yield nrrr.ScalarOnFunctionRegression().fit(gappy, Y[:, 0, 0]).fitted_values_
    sparse = FDataGrid(np.where(SPARSE, np.nan, X), range(8))
    yield nrrr.ScalarOnFunctionRegression().fit(sparse, Y[:, 0, 0]).fitted_values_
    general = nrrr.FunctionOnFunctionRegression("concurrent", cv=2)
    x, y = FDataGrid(X[..., :1], range(8)), FDataGrid(Y, range(8))
    general.fit(x, y, groups=np.arange(20) // 3)
    yield general.effect_band(0)[1].data_matrix
    events = FDataGrid(1.0 * (Y > 0), range(8))
    general = nrrr.FunctionOnFunctionRegression(family="binomial", cv=2)
    general.fit(X[:, 0, :1], events, groups=np.arange(20) // 5)
    yield general.effect_band(0)[1].data_matrix
    yield FilterBank.fit(X, True)(X[:3])
    uneven = [values[: 3 + k % 5] for k, values in enumerate(X)]
    yield PairwiseMetric(nrrr.DTWDistance(window=1))(uneven)
    for y in Y[:, 0], np.where(HOLES[:, 0, :2], np.nan, Y[:, 0]):
        drifting = nrrr.TimeVaryingReducedRankRegression(
            1, "A", origin="mean", tol=1e-2
        )
        yield drifting.fit(X[:, 0], y).fitted_values()
    yield nrrr.TimeVaryingReducedRankRegression(model="full").fit(x, y).fitted_values()
    yield drifting.set_params(rank=2).fit(X[:, 0], Y[..., 0]).fitted_values()


if __name__ == "__main__":
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
    values = [result.tolist() for result in results()]
    sys.setprofile(None)
    print(json.dumps([values, list(called)]))
