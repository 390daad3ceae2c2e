"""The test of a whole model against the mean."""

import numpy as np
from scipy import stats

from ..._core.spectrum import Spectrum
from ..._core.typing import Floats
from ..._core.weights import Weights
from ..._stats.joint import JointScores
from ..._stats.sandwich import PartialRidge, Projected
from ..._stats.units import Units
from .fit import WorkingRegression, sandwich_of


def f_test(total: float, sse: float, df: float, size: int) -> tuple[float, float]:
    """Return F and its p-value against the mean, whose sum of squares is `total`."""
    if not (total > sse and df > 1 + 1e-9):
        return 0.0, 1.0
    statistic = (total - sse) / (df - 1) / (sse / (size - df)) if sse else np.inf
    return statistic, float(stats.f.sf(statistic, df - 1, size - df))


def robust_p_value(
    fitted: WorkingRegression,
    rows: Floats,
    n_covariates: int,
    y: Floats,
    weights: Weights,
    units: Units,
) -> float:
    """Test the covariates and the curves' √units leading principal components.

    Those do not depend on y, so the choice of a penalty cannot flatter the test. The
    rest of the fit only lowers the noise. Covariates are the last of the `rows`.
    """
    used = weights.used
    roots, first = np.sqrt(weights.values[used]), rows.shape[1] - n_covariates
    known = np.vstack([roots, y[used] * roots, rows[used].T * roots])
    others = np.vstack([fitted.unpenalised, fitted.spectrum.scores])
    centred = _less(known[2:], known[:1])
    # They leave at least half of the residual degrees of freedom.
    most = max((len(used) - len(fitted.unpenalised)) // 2 - 1, not n_covariates)
    count = min(int(np.ceil(np.sqrt(units.count))), most)
    components = Spectrum.of(centred[:first]).vectors[:count]
    tested = Spectrum.of(np.vstack([components, _unit_rows(centred[first:])])).vectors
    unpenalised, scores = np.split(others, [len(fitted.unpenalised)])
    columns = _unit_rows(np.vstack([known[:1], tested, unpenalised]))[None]
    design = PartialRidge(
        Projected(columns, Spectrum.exact(scores).stacked), fitted.ridge
    )
    fit = sandwich_of(design, np.zeros(columns.shape[1]), known[1], units)
    no_bias = tested[None, :, :0]
    return JointScores.of(fit, tested[None], no_bias, no_bias).at_each_point().p_value


def _less(values: Floats, columns: Floats) -> Floats:
    return values - np.linalg.lstsq(columns.T, values.T)[0].T @ columns


def _unit_rows(values: Floats) -> Floats:
    sizes = np.linalg.norm(values, axis=1, keepdims=True)
    return values / np.where(sizes > 0, sizes, 1)
