"""Nested reduced-rank regression of curves on curves."""

from collections.abc import Callable, Hashable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from skfda import FDataBasis, FDataGrid
from skfda.representation import FData
from skfda.representation.basis import Basis
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._curves import Projection, check_paired, read_curves, read_predictors
from .._curves.design import Bases
from .._summary import Summary
from .._typing import Floats
from ..metrics import r2_score
from . import views
from .base import BaseNestedRegression, HeldOut, Penalty, Rank
from .encoding import Batch, CurveEncoder, read_curve_batch
from .prediction_band import PredictionBand
from .report import listing, summarise


class NestedReducedRankRegression(BaseNestedRegression):
    """Predict many curves from many curves, through a few latent curves.

    The model is y(t) = μ(t) + ∫ U C*(s, t) V' x(s) ds + ε(t), where V turns the p
    predictors into ``x_rank`` latent ones, U turns ``y_rank`` latent responses into
    the d responses, and the latent surfaces C* together have rank ``rank``.

    ``X`` and ``y`` are FDataGrid (NaN marks a gap), FDataBasis or FDataIrregular,
    with a coordinate for each variable. ``X`` may also be a DataFrame of such columns
    and of numeric or categorical ones.

    Each rank and penalty takes a number, a sequence of candidates or ``"auto"``, and a
    rank also takes ``"full"``. Whatever is not fixed is selected.

    Parameters
    ----------
    x_basis, y_basis : Basis, default=None
        Any scalar basis; one with no domain takes the data's. None gives the basis of
        an FDataBasis, or else cubic B-splines sized to the grid. For a DataFrame,
        ``x_basis`` may be a dict by column.
    rank, x_rank, y_rank : int, sequence, "auto" or "full", default="auto"
        The local rank, and the numbers of latent predictors and responses.
    alpha : float, sequence or "auto", default="auto"
        The weight of the integrated squared surfaces, against the sum of the
        integrated squared errors.
    x_smoothing, y_smoothing : float, sequence or "auto", default="auto"
        The weights of the surfaces' roughness along s, and of the fitted curves'
        roughness along t.
    fit_intercept : bool, default=True
        Whether to fit μ(t).
    scale : bool, default=True
        Divide each variable by its standard deviation (without an intercept, by its
        root mean square). Penalties, scores, loadings and latent curves then refer to
        the scaled variables; surfaces and predictions are in the data's units.
    criterion : {"cv", "bic", "bicp", "aic", "gcv"}, default="cv"
        What selection minimises.
    cv : int, splitter or iterable of splits, default=10
        The folds, for selection and for :meth:`predict_band`. An integer gives
        consecutive folds, as KFold does, with copies of a sample kept together.
    one_standard_error : bool, default=False
        Take the smallest ranks that score within one standard error of the best.
    x_loadings_init, y_loadings_init : array-like, default=None
        Starting values for V, (p, x_rank), and U, (d, y_rank). The final fit tries
        them beside its own starts.
    n_random_starts : int, default=0
        How many random starts the final fit also tries.
    tol : float, default=1e-11
        The final fit stops when its objective falls by less than this share.
    max_iter : int, default=1000
        The most iterations of one fit.
    n_jobs : int, default=None
        How many folds are fitted at once: in threads, or on joblib's active backend.
    random_state : int, RandomState or None, default=None
        The seed of the random starts. Nothing else is random.
    verbose : bool or None, default=None
        Whether to show progress. None shows it in a terminal or notebook, once a
        selection has run for three seconds.

    Attributes
    ----------
    rank_, x_rank_, y_rank_ : int
        The ranks that were used.
    alpha_, x_smoothing_, y_smoothing_ : float
        The penalties that were used.
    x_basis_, y_basis_ : Basis
        The bases that were used. For predictors on several domains, ``x_basis_`` is a
        dict by column.
    x_loadings_ : ndarray of shape (p, x_rank)
        V: orthonormal, most important column first, largest entry of each positive.
    y_loadings_ : ndarray of shape (d, y_rank)
        U, in the same form.
    x_scale_, y_scale_ : ndarray of shape (p,) and (d,)
        What each variable was divided by.
    x_names_, y_names_ : list of str
        The names of the variables.
    intercept_ : FDataBasis
        μ(t), for uncentred predictors.
    covariate_coef_ : FDataBasis or None
        A named coefficient curve for each scalar covariate or level.
    selection_results_ : DataFrame
        A row for each candidate, in the order tried: its ranks and penalties, its
        ``score`` (lower is better), that score's standard error over the folds
        (``spread``), and whether it was ``selected``.
    sse_ : float
        The weighted sum of integrated squared errors, within the response's basis.
    df_ : float
        The degrees of freedom; with a penalty, the effective ones.
    criteria_ : dict
        The fit's ``"bic"``, ``"bicp"``, ``"aic"`` and ``"gcv"``.
    n_iter_ : int
        The iterations of the final fit.

    References
    ----------
    Liu, Ma and Chen. Multivariate functional regression via nested reduced-rank
    regularization. arXiv:2003.04786.

    Examples
    --------
    >>> from skfda_nrrr.datasets import make_nested_regression
    >>> X, y, truth = make_nested_regression(200, rank=2, n_points=None, random_state=0)
    >>> model = NestedReducedRankRegression().fit(X, y)
    >>> model.rank_, model.x_rank_, model.y_rank_
    (2, 3, 3)
    >>> model.surface("y0", "x4").dim_domain
    2
    """

    _calibrates = True
    _read = staticmethod(read_curve_batch)
    _encoder: CurveEncoder

    def __init__(
        self,
        *,
        x_basis: Bases = None,
        y_basis: Basis | None = None,
        rank: Rank = "auto",
        x_rank: Rank = "auto",
        y_rank: Rank = "auto",
        alpha: Penalty = "auto",
        x_smoothing: Penalty = "auto",
        y_smoothing: Penalty = "auto",
        fit_intercept: bool = True,
        scale: bool = True,
        criterion: str = "cv",
        cv: Any = 10,
        one_standard_error: bool = False,
        x_loadings_init: ArrayLike | None = None,
        y_loadings_init: ArrayLike | None = None,
        n_random_starts: int = 0,
        tol: float = 1e-11,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.x_basis = x_basis
        self.y_basis = y_basis
        self.rank = rank
        self.x_rank = x_rank
        self.y_rank = y_rank
        self.alpha = alpha
        self.x_smoothing = x_smoothing
        self.y_smoothing = y_smoothing
        self.fit_intercept = fit_intercept
        self.scale = scale
        self.criterion = criterion
        self.cv = cv
        self.one_standard_error = one_standard_error
        self.x_loadings_init = x_loadings_init
        self.y_loadings_init = y_loadings_init
        self.n_random_starts = n_random_starts
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _encoder_maker(self) -> Callable[[Batch], CurveEncoder]:
        return partial(
            CurveEncoder.fit,
            x_basis=self.x_basis,
            y_basis=self.y_basis,
            intercept=bool(self.fit_intercept),
        )

    def _choices(self, encoder: CurveEncoder) -> dict[str, Any]:
        choices = super()._choices(encoder)
        if not encoder.shares_domain:
            p, x_rank = len(encoder.design.names), choices["x_rank"]
            if np.ravel(x_rank).tolist() not in (["auto"], ["full"], [p]):
                raise ValueError(
                    f"x_rank={x_rank!r} is impossible: predictors on different domains "
                    "cannot be combined. Leave x_rank at 'auto'."
                )
            choices["x_rank"] = 1
        return choices

    def _finish(self, on_batch: Callable[[Callable], Any], held_out: HeldOut) -> None:
        encoder, fit = self._encoder, self._model.linear_map
        design, response = encoder.design, encoder.response
        self.x_names_ = views.variable_names(design.names, "x")
        self.y_names_ = views.variable_names(response.names, "y")
        self.x_basis_, self.y_basis_ = (
            design.groups[0].space.basis,
            response.space.basis,
        )
        if not encoder.shares_domain:
            self.x_basis_ = {
                c: g.space.basis for g in design.groups for c in g.projections
            }
            self.x_rank_ = self.selection_results_["x_rank"] = len(self.x_names_)
            self.x_loadings_ = np.eye(self.x_rank_)
        self.intercept_ = self._in_basis(fit.intercept[None])
        self.covariate_coef_ = None
        if names := design.covariates.names:
            self.covariate_coef_ = self._in_basis(
                fit.covariate_coef, sample_names=names
            )
        self._band = on_batch(partial(PredictionBand.calibrate, encoder, held_out))

    def _in_basis(self, rows: Floats, **names: Any) -> FDataBasis:
        response = self._encoder.response
        return response.space.to_fdata(
            self._encoder.y_coordinates(rows),
            coordinate_names=response.names,
            argument_names=(response.argument_name,),
            **names,
        )

    @property
    def coef_(self) -> FDataBasis | dict[Hashable, FDataBasis]:
        """The d·p surfaces on (s, t): sample ``k*p + l`` is response k on predictor l.

        For predictors on several domains, a dict of such surfaces by column.
        """
        check_is_fitted(self)
        return views.all_surfaces(self._encoder, self._model)

    def surface(
        self, response: int | str, predictor: int | str, latent: str | None = None
    ) -> FDataBasis:
        """Return one coefficient surface.

        Parameters
        ----------
        response, predictor : int or str
            The variables, by index or name.
        latent : {None, "x", "y", "both"}, default=None
            The sides on which the variable is a latent one, as :meth:`transform` and
            :meth:`transform_y` give them.

        Returns
        -------
        surface : FDataBasis
            One sample on (s, t).
        """
        check_is_fitted(self)
        return views.one_surface(
            self._encoder, self._model, response, predictor, latent
        )

    def predict(self, X: Any, grid_points: ArrayLike | None = None) -> FData:
        """Predict the response curves.

        Parameters
        ----------
        X : FData or DataFrame
            Predictors in any representation, at any points in the fitted domain.
        grid_points : array-like of shape (n_points,), default=None
            Where to evaluate the predictions.

        Returns
        -------
        y : FDataGrid or FDataBasis
            An FDataBasis if ``y`` was one and no points are given. An irregular ``y``
            gives an FDataGrid, as new samples have no points of their own.
        """
        rows, sample_names = self._predict_rows(X)
        return self._encoder.response.to_fdata(
            self._encoder.y_coordinates(rows), grid_points, sample_names=sample_names
        )

    def _predict_rows(self, X: Any) -> tuple[Floats, tuple[str | None, ...]]:
        check_is_fitted(self)
        predictors = read_predictors(X)
        rows = self._model.linear_map.predict(self._encoder.x_rows(predictors))
        return rows, predictors.sample_names

    def predict_band(
        self, X: Any, level: float = 0.9, grid_points: ArrayLike | None = None
    ) -> tuple[FDataGrid, FDataGrid]:
        """Return a band that holds a whole new response, all coordinates at once.

        The band is conformal: its width follows the spread along t of the residuals
        that ``cv`` held out, scaled to contain a share ``level`` of those curves.

        Parameters
        ----------
        X : FData or DataFrame
            The predictors.
        level : float, default=0.9
            The probability that the band holds the new sample's curves.
        grid_points : array-like of shape (n_points,), default=None
            Where to evaluate the band. By default, on the grid of ``y``.

        Returns
        -------
        lower, upper : FDataGrid
            The limits.
        """
        check_is_fitted(self)
        check_scalar(
            level, "level", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        if self._band is None:
            raise ValueError("A band needs held-out samples. Fit on more samples.")
        centre = self.predict(
            X, self._band.points if grid_points is None else grid_points
        )
        width = self._band.half_width(level, centre.grid_points[0])
        lower, upper = centre.data_matrix - width, centre.data_matrix + width
        return centre.copy(data_matrix=lower), centre.copy(data_matrix=upper)

    def transform(self, X: Any) -> FData:
        """Return the latent predictors V'x(s), of the scaled variables.

        Parameters
        ----------
        X : FData or DataFrame
            The predictors.

        Returns
        -------
        latent : FData
            Curves in the predictors' basis, with ``x_rank_`` coordinates, of the kind
            that ``X`` was at fit.
        """
        check_is_fitted(self)
        views.require_shared_domain(self._encoder)
        predictors, design = read_predictors(X), self._encoder.design
        columns = design.groups[0].projections
        return _latent_curves(
            columns[min(columns, key=str)],
            (self.x_loadings_.T / self.x_scale_) @ design.transform(predictors)[0][0],
            "predictor",
            predictors.sample_names,
        )

    def transform_y(self, y: FData) -> FData:
        """Return the latent responses U'y(t), of the scaled variables.

        Parameters
        ----------
        y : FData
            The responses.

        Returns
        -------
        latent : FData
            Curves in the responses' basis, with ``y_rank_`` coordinates.
        """
        check_is_fitted(self)
        curves, response = read_curves(y, "y"), self._encoder.response
        latent = (self.y_loadings_.T / self.y_scale_) @ response.coordinates(curves)
        return _latent_curves(response, latent, "response", curves.sample_names)

    def score(self, X: Any, y: FData, sample_weight: ArrayLike | None = None) -> float:
        """Return R² over all samples, coordinates and the domain together.

        Parameters
        ----------
        X : FData or DataFrame
            The predictors.
        y : FData
            The observed responses. Gaps are skipped.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples.

        Returns
        -------
        score : float
            See :func:`skfda_nrrr.metrics.r2_score`.
        """
        predicted, curves = (
            self._in_basis(self._predict_rows(X)[0]),
            read_curves(y, "y"),
        )
        check_paired(read_predictors(X), curves)
        self._encoder.response.check(curves)
        return r2_score(y, predicted, sample_weight=sample_weight)

    def summary(self) -> Summary:
        """Return a report that prints as text, and shows as HTML in a notebook."""
        check_is_fitted(self)
        design = self._encoder.design
        data = {
            "Predictors": listing(self.x_names_),
            "Responses": listing(self.y_names_),
        }
        if design.covariates.names:
            data["Covariates"] = listing(design.covariates.names)
        bases = {"Predictors": self.x_basis_}
        if not self._encoder.shares_domain:
            bases = {f"Column {name}": basis for name, basis in self.x_basis_.items()}
        return summarise(self, data, bases | {"Responses": self.y_basis_})


def _latent_curves(
    projection: Projection,
    coordinates: Floats,
    kind: str,
    sample_names: tuple[str | None, ...],
) -> FData:
    names = views.latent_names(kind, coordinates.shape[1])
    return projection.to_fdata(
        coordinates, coordinate_names=names, sample_names=sample_names
    )
