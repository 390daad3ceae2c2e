"""Ridge regression on the principal coordinates of any distance between curves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._core.parameters import check_choice, read_counts, read_penalties
from ..._core.typing import Floats, Ints
from ..._data.inputs import Input
from ..._data.samples import Samples
from ..._guesses.screening import GuessSetting
from ..linear.base import LinearRegressor
from ..linear.fit import Maps, WorkingCovariance
from ..linear.paths import (
    CRITERIA,
    GaussianPath,
    PenaltyChoice,
    learn_covariance,
    require_spare_samples,
    rival_of,
    rival_overrules,
)
from ..linear.terms import Columns, LinearTerms
from ..tuning import first_best
from .base import ROUNDING, DistanceRegressor
from .coordinates import PrincipalCoordinates, cailliez_constant

# "auto" looks at these many coordinates in turn, until the best count is well inside.
_SEARCH_LIMITS = (50, 200, 400)
_WELL_INSIDE = 0.7
_EVERY_COUNT_UP_TO = 24
_COUNT_RATIO = 1.15


@dataclass(eq=False, repr=False)
class PrincipalCoordinateRidge(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    DistanceRegressor,
    LinearRegressor,
):
    """Ridge regression on the coordinates that best reproduce distances between curves.

    This is the method of Reiss, Miller, Wu and Hua. With a distance such as dynamic
    time warping it finds relations that are far from linear in the curves.

    Parameters
    ----------
    {metric}
    n_components : int, sequence of int or "auto", default="auto"
        The number of coordinates, or counts to choose from. "auto" tries up to 400,
        and with "gcv" or "loo" no more than half the number of samples.
    alpha : float, sequence of float or "auto", default="auto"
        The weight of the squared coefficients against the sum of squared errors.
    criterion : {"auto", "reml", "gcv", "loo"}, default="auto"
        What chooses both: restricted likelihood, generalised cross-validation or the
        leave-one-out error. "auto" is REML, unless GCV finds a far better fit.
    additive_constant : bool, default=False
        Add to every positive distance the least constant that makes them Euclidean
        (Cailliez's). Without it, directions with a negative eigenvalue are left out.
    covariance : {"sandwich", "model"}, default="sandwich"
        As in :class:`ScalarOnFunctionRegression`.
    {guesses}

    Attributes
    ----------
    n_components_ : int
    alpha_ : float
        Infinite if the data ask for the mean alone.
    criterion_ : str
        The criterion that chose them.
    coordinates_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
        The coordinates' weighted sums of squares.
    coef_ : ndarray of shape (n_components,)
    intercept_ : float
    covariate_coef_, covariate_se_ : Series
        The coefficients of a DataFrame's scalar columns, which are not penalised.
    additive_constant_ : float
    df_ : float
        The trace of the hat matrix, which counts the intercept.
    r2_, sse_, noise_variance_ : float
        R², the weighted sum of squared residuals, and the variance of the noise.
    gcv_, loo_error_ : float
        Two estimates of the mean squared error, with the coordinates held fixed.
    fitted_values_, residuals_ : ndarray of shape (n_samples,)
    selection_results_ : DataFrame
        ``n_components``, its best ``alpha``, ``df``, ``reml``, ``gcv`` and ``loo`` for
        each count tried; its ``score`` by the criterion, and whether it was
        ``selected``.
    response_names_ : tuple

    Notes
    -----
    If y has columns, each gets its own count and penalty on the shared coordinates.
    The numbers above are then arrays with an entry for each response, and ``coef_`` has
    a row for each, padded with zeros.

    Examples
    --------
    >>> from skfda_nrrr import DTWDistance
    >>> from skfda_nrrr.datasets import make_blips
    >>> X, y = make_blips(100, random_state=0)
    >>> model = PrincipalCoordinateRidge(DTWDistance(window=5)).fit(X[:50], y[:50])
    >>> model.score(X[50:], y[50:]) > 0.9
    True
    """

    metric: Any = None
    n_components: int | Sequence[int] | str = "auto"
    alpha: float | Sequence[float] | str = "auto"
    _: KW_ONLY
    criterion: str = "auto"
    additive_constant: bool = False
    covariance: str = "sandwich"
    guesses: GuessSetting = True

    def _fit(self, samples: Samples) -> None:
        alphas = read_penalties(self.alpha, "alpha")
        counts = read_counts(self.n_components, "n_components")
        check_choice(self.criterion, "criterion", ("auto", *CRITERIA))
        if self.additive_constant not in (True, False):
            raise ValueError(
                f"additive_constant is {self.additive_constant!r}. Use True or False."
            )
        distances, covariates = self._fit_distances(samples, join=False)
        weights = self._responses.weights
        zero, constant = ROUNDING * float(distances.max()), 0.0
        if self.additive_constant:
            used = np.flatnonzero(weights.values)
            constant = cailliez_constant(distances[np.ix_(used, used)], zero)

        covariance = None
        for limit in _SEARCH_LIMITS if counts is None else counts[-1:]:
            scaling = PrincipalCoordinates.fit(
                distances, weights.values, limit, constant, zero
            )
            coordinates = scaling(distances)
            found = coordinates.shape[1]
            rows = self._fit_terms(coordinates, covariates)[1]
            covariance = covariance or learn_covariance(
                rows, self._maps(found), self._responses.values, weights, self._grouping
            )
            # Cross-validation rewards the chance fits of nearly as many as samples.
            share = 0.7 if self.criterion == "auto" else 0.5
            most = found if counts else min(found, int(share * covariance.size))
            found = found if self.criterion in ("auto", "reml") else most
            tables, criteria = self._search(
                rows, covariance, _usable(counts, found), alphas, most
            )
            chosen = [
                first_best(t[c].to_numpy())
                for t, c in zip(tables, criteria, strict=True)
            ]
            best = [table.iloc[row] for table, row in zip(tables, chosen, strict=True)]
            most = int(max(row["n_components"] for row in best))
            if found < limit or most <= _WELL_INSIDE * limit:
                break

        self._scaling, self._n_features_out = scaling.leading(most), most
        self._record_selection(tables, criteria, chosen)
        self.criterion_ = self._per_response(criteria)
        assert covariance is not None
        self._record_best(coordinates[:, :most], covariates, covariance, best)

    def _fit_terms(
        self, coordinates: Floats, covariates: Floats
    ) -> tuple[Floats, Floats]:
        """Return the training samples' features, and their standard rows."""
        features = np.hstack([coordinates, covariates])
        self._terms = LinearTerms.plain(
            [Columns("coordinates", np.arange(coordinates.shape[1]))],
            self._geometry.covariates if self._geometry else None,
            features,
            self._responses.weights,
        )
        return features, self._terms(features)

    def _maps(self, count: int) -> Maps:
        """Leave the covariates free, and put a ridge on so many coordinates."""
        sizes = self._terms.scaler.sizes
        identity = np.eye(len(sizes))
        return identity[:, self._terms.n_coordinates :], identity[:, :count] * sizes[0]

    def _paths(
        self, rows: Floats, covariance: WorkingCovariance, count: int
    ) -> list[GaussianPath]:
        design = covariance.design(rows, self._maps(count))
        require_spare_samples(design, "Use fewer covariates.")
        return [GaussianPath(design, covariance, y) for y in self._responses.values.T]

    def _search(
        self,
        rows: Floats,
        covariance: WorkingCovariance,
        counts: list[int],
        alphas: Floats | None,
        most: int,
    ) -> tuple[list[pd.DataFrame], list[str]]:
        """Return each response's criterion, and a table of each count at its best
        penalty. A rival may overrule REML with up to `most` coordinates.
        """
        names = (
            ("reml", rival_of(covariance))
            if self.criterion == "auto"
            else (self.criterion,)
        )
        records: dict[tuple[int, str], list[dict]] = defaultdict(list)
        for count in counts:
            for k, path in enumerate(self._paths(rows, covariance, count)):
                tried = path.candidates(names[0]) if alphas is None else alphas
                for name in names if count <= most else names[:1]:
                    table = path.table(np.array([path.best(name, tried)]))
                    scores = {key: values[0] for key, values in table.items()}
                    records[k, name].append({"n_components": count} | scores)
        tables, criteria = [], []
        for k in range(len(self.response_names_)):
            first, rival = (
                min(records[k, name] or records[k, names[0]], key=itemgetter(name))
                for name in (names[0], names[-1])
            )
            is_overruled = first is not rival and rival_overrules(
                first, rival, covariance
            )
            criteria.append(names[-1] if is_overruled else names[0])
            tables.append(pd.DataFrame(records[k, criteria[-1]]))
        return tables, criteria

    def _record_best(
        self,
        coordinates: Floats,
        covariates: Floats,
        covariance: WorkingCovariance,
        best: list[pd.Series],
    ) -> None:
        features, rows = self._fit_terms(coordinates, covariates)
        counts = [int(row["n_components"]) for row in best]
        paths = {count: self._paths(rows, covariance, count) for count in set(counts)}
        choices = [
            PenaltyChoice.at(paths[counts[k]][k], row["alpha"])
            for k, row in enumerate(best)
        ]
        self._record_linear(features, choices)
        self.n_components_ = self._per_response(counts)
        self.alpha_ = self._per_response([row["alpha"] for row in best])
        self.gcv_ = self._per_response([row["gcv"] for row in best])
        self.coordinates_ = coordinates.copy()
        self.eigenvalues_ = self._scaling.eigenvalues
        self.additive_constant_ = self._scaling.constant
        coef = np.array(
            [
                (fit.coef[1:] * self._terms.scaler.gains)[: max(counts)]
                for fit in self._fits
            ]
        )
        self.coef_ = coef if self._responses.is_table else coef[0]

    def _features(self, x: Input) -> Floats:
        return self._in_batches(
            x, lambda distances, others: np.hstack([self._scaling(distances), others])
        )

    def _gap_moves(self, x: Input) -> Iterator[tuple[Ints, Floats]]:
        if draws := [self._features(completed) for completed in self._completions(x)]:
            yield np.arange(len(x)), draws - self._features(x)

    def transform(self, X: Any) -> Floats:
        """Return the coordinates of new samples, by Gower's formula.

        Parameters
        ----------
        X : FData, DataFrame or array of shape (n_samples, n_training_samples)
            Samples of the kind given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        return self._features(self._read_predictors(X))[:, : len(self.eigenvalues_)]

    def _summary_model(self) -> dict[str, str]:
        lines = {
            "Metric": self._metric_name(),
            "Criterion": ", ".join(np.atleast_1d(self.criterion_)).upper(),
        }
        if self.additive_constant:
            lines["Additive constant"] = f"{self.additive_constant_:.4g}"
        return lines

    def _summary_rows(self) -> dict[str, Any]:
        chosen = {"Coordinates": self.n_components_, "alpha": self.alpha_}
        return chosen | super()._summary_rows() | {"GCV": self.gcv_}


def _usable(counts: list[int] | None, found: int) -> list[int]:
    """Return the counts to try, of the `found` coordinates."""
    if not found:
        raise ValueError(
            "The distances between the samples are all zero. Give curves that differ, "
            "or a metric that tells them apart."
        )
    if counts is None:
        usable = [1]
        while usable[-1] < found:
            ratio = 1 if usable[-1] < _EVERY_COUNT_UP_TO else _COUNT_RATIO
            usable.append(min(found, int(usable[-1] * ratio) + 1))
        return usable
    if counts[0] > found:
        raise ValueError(
            f"n_components is {counts[0]}, but the distances have only {found} "
            "coordinates with a positive eigenvalue. Ask for fewer, or use 'auto'."
        )
    return [count for count in counts if count <= found]
