"""Nested reduced-rank regression of curves on curves."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skfda import FDataBasis
from skfda.representation import FData
from skfda.representation.basis import Basis
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._core.memory import require_memory
from .._core.names import find, latent_names
from .._core.parameters import check_choice
from .._core.typing import Floats
from .._data.blocks import Block, surfaces
from .._data.design import Bases
from .._data.differences import explained_share
from .._data.inputs import Input, read_fdata, read_input
from .._data.samples import paired_weights
from .._stats.prediction_band import BandPredictor, PredictionBand
from .assessment import gap_errors
from .base import BaseNestedRegression, Penalty
from .covariates import CovariateCurves


@dataclass(frozen=True, eq=False)
class LatentView:
    """The latent variables of one domain: `loadings` times its scaled variables."""

    block: Block
    loadings: Floats
    scale: Floats
    names: tuple[str, ...]

    def of_data(self, rows: Floats) -> tuple[Block, Floats]:
        """Return the latent variables' block, and rows of curves in its terms."""
        return self._mixed(rows, self.loadings.T / self.scale)

    def of_effect(self, rows: Floats) -> tuple[Block, Floats]:
        """The same for rows that multiply the curves."""
        return self._mixed(rows, self.loadings.T * self.scale)

    def curves(self, rows: Floats, labels: pd.Index | None) -> FData:
        latent, rows = self.of_data(rows)
        return self.block.projection.to_fdata(
            latent.of(rows), labels, coordinate_names=self.names
        )

    def _mixed(self, rows: Floats, mixing: Floats) -> tuple[Block, Floats]:
        mixed = (mixing @ self.block.of(rows)).reshape(len(rows), -1)
        return replace(self.block, names=self.names, start=0), mixed


@dataclass(frozen=True, eq=False)
class Components:
    """The products behind the surfaces: C(s, t) = Σ y(t) x(s)', largest first.

    They are the principal components of the fitted curves, in the data's units.

    Attributes
    ----------
    x : FDataBasis
        A sample for each component, with the predictors as coordinates. Its integral
        against a sample's centred curves is a score, with variance 1 in the training
        data. On several domains it is a dict by column, and without curves an array.
    y : FDataBasis
        What a score of 1 adds to the responses.
    shares : ndarray of shape (rank,)
        Each one's share of the fitted variation of the scaled responses.
    """

    x: Any = field(repr=False)
    y: FDataBasis = field(repr=False)
    shares: Floats


@dataclass(eq=False, repr=False, kw_only=True)
class NestedReducedRankRegression(
    TransformerMixin, CovariateCurves, BandPredictor, BaseNestedRegression
):
    """Predict many curves from many curves, through a few latent curves.

    The model is y(t) = μ(t) + ∫ U C*(s, t) V' x(s) ds + ε(t), where V turns the p
    predictors into ``x_rank`` latent ones, U turns ``y_rank`` latent responses into
    the d responses, and the latent surfaces C* together have rank ``rank``.

    ``X`` and ``y`` are FDataGrid (NaN marks a gap), FDataBasis or FDataIrregular,
    with a coordinate for each variable. ``X`` may also be a DataFrame of such columns
    and of numeric or categorical ones. If it has no curves, as after an FPCA, its
    columns are the predictors, and the model is plain reduced-rank regression.
    ``coef_`` then holds curves, and :meth:`transform` gives an array.

    Each rank and penalty takes a number, a sequence of candidates or ``"auto"``, and a
    rank also takes ``"full"``. Whatever is not fixed is selected: by default, the
    fewest latent curves that predict within 1.5% of the best. See :doc:`/selection`.

    Parameters
    ----------
    x_basis, y_basis : Basis, default=None
        Any scalar basis; one with no domain takes the data's. None gives the basis of
        an FDataBasis, or else cubic B-splines sized to the grid. For a DataFrame,
        ``x_basis`` may be a dict by column. Images need a TensorBasis.
    rank, x_rank, y_rank : int, sequence, "auto" or "full", default="auto"
        The local rank, and the numbers of latent predictors and responses. 0 is no
        effect of the curves, which is a candidate if all three are "auto". Each domain
        of the predictors has its own ``x_rank``: give one for all, or a dict by column.
    alpha : float, sequence or "auto", default="auto"
        The weight of the integrated squared surfaces, against the sum of the
        integrated squared errors.
    x_smoothing, y_smoothing : float, sequence or "auto", default="auto"
        The weights of the surfaces' roughness along s, and of the fitted curves'
        roughness along t.
    x_sparsity : float, sequence, "auto" or None, default=None
        The share of the predictors that are dropped: their rows of V are zero. None is
        0, but with 12 or more predictors, and ``x_rank``, ``alpha`` and ``criterion``
        at their defaults, it drops some if that clearly lowers the held-out error.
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
    {guesses}

    Attributes
    ----------
    rank_, x_rank_, y_rank_ : int
        The ranks that were used. ``x_rank_`` is the sum over the domains.
    alpha_, x_smoothing_, y_smoothing_, x_sparsity_ : float
        The penalties, and the share of dropped predictors, that were used.
    x_support_ : ndarray of shape (p,)
        Whether each predictor was kept.
    x_loadings_ : ndarray of shape (p, x_rank)
        V: orthonormal, most important column first, largest entry of each positive.
        It has a block for each domain.
    y_loadings_ : ndarray of shape (d, y_rank)
        U, in the same form.
    x_shares_, y_shares_ : ndarray of shape (x_rank,) and (y_rank,)
        Each latent curve's share of the fitted variation, given those before it.
    x_scale_, y_scale_ : ndarray of shape (p,) and (d,)
        What each variable was divided by.
    x_names_, y_names_ : list of str
        The names of the variables.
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

    x_basis: Bases = None
    y_basis: Basis | None = None
    x_smoothing: Penalty = "auto"
    y_smoothing: Penalty = "auto"

    @staticmethod
    def _read(X: Any, y: Any) -> tuple[Input, Input]:
        return read_input(X, "X", images=True), read_fdata(y, "y", images=True)

    @property
    def x_basis_(self) -> Basis | dict[Hashable, Basis]:
        """The predictors' basis. On several domains, a dict of them by column."""
        check_is_fitted(self)
        return self._designs.x.per_column(lambda x: x.space.basis, curves_only=True)

    @property
    def x_ranks_(self) -> dict[Hashable, int]:
        """The rank of each column's domain. One FData is the column None."""
        check_is_fitted(self)
        domains = zip(self._predictors, self._model.x_ranks, strict=True)
        return {column: rank for x, rank in domains for column, _ in x.by_column()}

    @property
    def y_basis_(self) -> Basis:
        """The responses' basis."""
        return self._response.space.basis

    @property
    def intercept_(self) -> FDataBasis:
        """μ(t), for uncentred predictors."""
        y = self._response
        return y.projection.in_basis(y.of(self._model.linear_map.intercept[None]))

    @property
    def _has_curves(self) -> bool:
        check_is_fitted(self)
        return bool(self._designs.x.domains)

    @property
    def _predictors(self) -> Sequence[Block]:
        return self._designs.x.domains or self._designs.x.blocks

    @property
    def _response(self) -> Block:
        check_is_fitted(self)
        return self._designs.y.domains[0]

    @property
    def coef_(self) -> FDataBasis | dict[Hashable, FDataBasis]:
        """The d·p surfaces on (s, t): sample ``k*p + l`` is response k on predictor l.

        For predictors on several domains, a dict of such surfaces by column.
        """
        y, fit = self._response, self._model.linear_map
        return self._designs.x.per_column(
            lambda x: _surfaces(x, y, fit.x_factor, fit.y_factor), self._has_curves
        )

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
        check_choice(latent, "latent", (None, "x", "y", "both"))
        y, fit = self._response, self._model.linear_map
        x_factor, y_factor = fit.x_factor, fit.y_factor
        if latent in ("x", "both"):
            views = self._x_views()
            names = [name for view in views for name in view.names]
            name = names[find(predictor, names, "predictor")]
            view = next(view for view in views if name in view.names)
            x, x_factor = view.of_effect(x_factor)
            x = x.part(view.names.index(name))
        else:
            x = self._designs.x.variable(predictor, "predictor", self._has_curves)
        if latent in ("y", "both"):
            y, y_factor = self._y_view().of_data(y_factor)
        y = y.part(find(response, y.names, "response"))
        return _surfaces(x, y, x_factor, y_factor)

    def components(self) -> Components:
        """Return the ``rank_`` products of a curve in s and one in t that make up C.

        Returns
        -------
        components : Components
        """
        y = self._response
        self._require_effect()
        found = self._model.components
        labels = pd.Index([f"component {k}" for k in range(len(found.shares))])

        def curves(block: Block, rows: Floats) -> Any:
            if not block.projections:
                return block.of(rows)[..., 0]
            return block.projection.in_basis(
                block.of(rows), labels, coordinate_names=block.names
            )

        x = self._designs.x.per_column(lambda x: curves(x, found.x), self._has_curves)
        return Components(x, curves(y, found.y), found.shares.copy())

    def _x_views(self) -> list[LatentView]:
        check_is_fitted(self)
        self._require_effect()
        parts = self._model.grid.layout.latents(self._model.x_ranks).parts
        names = tuple(latent_names("predictor", self.x_rank_))
        return [
            LatentView(
                x,
                self.x_loadings_[part.variables, part.latents],
                self.x_scale_[part.variables],
                names[part.latents],
            )
            for x, part in zip(self._predictors, parts, strict=True)
            if part.sizes[1]
        ]

    def _y_view(self) -> LatentView:
        y = self._response
        self._require_effect()
        names = latent_names("response", self.y_rank_)
        return LatentView(y, self.y_loadings_, self.y_scale_, tuple(names))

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
        check_is_fitted(self)
        return self._predict(read_input(X, "X", images=True), grid_points)

    def _predict(self, x: Input, grid_points: ArrayLike | None) -> FData:
        return self._designs.y.restore(self._predict_rows(x), x.labels, grid_points)

    def _predict_rows(self, x: Input) -> Floats:
        return self._model.linear_map.predict(self._designs.x.matrix(x))

    def _gap_errors(self, x: Input, perturbations: Floats, points: Floats) -> Floats:
        fit, y = self._model.linear_map, self._response
        return gap_errors(fit, y, x, perturbations, points)

    @property
    def _band(self) -> PredictionBand | None:
        return self._assessment().band

    def transform(self, X: Any) -> FData | pd.DataFrame:
        """Return the latent predictors V'x(s), of the scaled variables.

        Parameters
        ----------
        {X}

        Returns
        -------
        latent : FData or DataFrame
            Curves in the predictors' basis, with ``x_rank_`` coordinates, of the kind
            that ``X`` was at fit. Several domains give a column each, named as the
            domain's first column in ``X``.
        """
        views, x = self._x_views(), read_input(X, "X", images=True)
        rows = self._designs.x.matrix(x)
        if not self._has_curves:
            return views[0].of_data(rows)[1]
        curves = [view.curves(rows, x.labels) for view in views]
        if len(self._designs.x.domains) == 1:
            return curves[0]
        columns = zip(self.get_feature_names_out(), curves, strict=True)
        return pd.DataFrame(dict(columns), x.index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of curves that ``set_output`` makes."""
        if not self._has_curves:
            return np.array(self._x_views()[0].names, dtype=object)
        names = [next(iter(view.block.projections)) for view in self._x_views()]
        names = names if len(self._designs.x.domains) > 1 else ["latent"]
        return pd.Index(names, object, tupleize_cols=False).to_numpy()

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
        view, observed = self._y_view(), read_fdata(y, "y", images=True)
        return view.curves(self._designs.y.matrix(observed), observed.labels)

    def score(self, X: Any, y: FData, sample_weight: ArrayLike | None = None) -> float:
        """Return R² over all samples, coordinates and the domain together.

        Parameters
        ----------
        {X}
        y : FData
            The observed responses. Gaps are skipped.
        {weights}

        Returns
        -------
        score : float
            See :func:`skfda_nrrr.metrics.r2_score`.
        """
        check_is_fitted(self)
        x, observed = self._read(X, y)
        weights = paired_weights(x, observed, sample_weight=sample_weight)
        comparisons = self._designs.y.compare(observed, self._predict_rows(x))
        return explained_share(comparisons, weights)


def _surfaces(x: Block, y: Block, x_factor: Floats, y_factor: Floats) -> FDataBasis:
    count = len(x.names) * len(y.names)
    require_memory(
        3 * count * x.dim * y.dim,
        f"Making {count:,} surfaces",
        "Take them one at a time, with surface().",
    )
    left, right = x.of(x_factor).transpose(1, 2, 0), y.of(y_factor).swapaxes(0, 1)
    return surfaces(x, y, left @ right[:, None])
