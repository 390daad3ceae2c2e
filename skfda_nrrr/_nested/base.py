"""What the estimators on curves and on arrays share: parameters and fitting."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.deferred import Deferred
from .._core.estimators import atomic_fit
from .._core.messages import progress_bar, warn
from .._core.summary import Section, Summary
from .._core.threads import single_blas_thread
from .._core.typing import Ints
from .._data.design import Designs
from .._data.folds import Cells, Split, make_splits, training_sets
from .._data.inputs import Input
from .._data.moments import Data, Moments
from .._data.samples import Samples
from .._guesses.screening import Guessing, GuessSetting, screen
from .assessment import assess, choice_sections, fit_lines, latent_sections
from .chunks import Chunks, open_chunks
from .covariates import covariate_adjustment, covariate_estimates
from .select.grid import PENALTIES
from .settings import Settings
from .training import NestedFit, check_memory, train, use_rows

Rank = int | Sequence[int | str] | str
Penalty = float | Sequence[float] | str

# Smaller data wait in the model until its summary, its band or a pickle needs them.
_MOST_WAITING_VALUES = 10**6


@dataclass(eq=False, repr=False, kw_only=True)
class BaseNestedRegression(Guessing, RegressorMixin, BaseEstimator, ABC):
    """The fit of both nested estimators, which differ in what they read and show."""

    rank: Rank = "auto"
    x_rank: Rank | Mapping[Hashable, Rank] = "auto"
    y_rank: Rank = "auto"
    alpha: Penalty = "auto"
    x_sparsity: Penalty | None = None
    fit_intercept: bool = True
    scale: bool = True
    criterion: str = "cv"
    cv: Any = 10
    one_standard_error: bool = False
    x_loadings_init: ArrayLike | None = None
    y_loadings_init: ArrayLike | None = None
    n_random_starts: int = 0
    tol: float = 1e-11
    max_iter: int = 1000
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int | None = None
    guesses: GuessSetting = True

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    @staticmethod
    @abstractmethod
    def _read(X: Any, y: Any) -> tuple[Input, Input]: ...

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the ranks and penalties that are not fixed, and fit the model.

        Parameters
        ----------
        X, y : see the class
            The predictors and the responses.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each squared error. A weight of 0 leaves a sample out.
        groups : array-like of shape (n_samples,), default=None
            Labels of subjects or batches. With an integer ``cv``, no group is split.
            The covariates' effects are weighted as in a mixed model.

        Returns
        -------
        self
        """
        samples = Samples.of(*self._read(X, y), sample_weight, groups)
        samples, self._findings = screen(samples, self.guesses)
        return self._fit(samples)

    @atomic_fit
    def fit_chunks(
        self, chunks: Iterable[Any], groups: ArrayLike | None = None
    ) -> Self:
        """Fit data that do not fit in memory together, reading each chunk once.

        The chunks wait in a temporary file, or on the workers of a Dask cluster. Up to
        4,000 samples, drawn from them all, give the default bases, the filling of gaps
        and the prediction band. The rest is as in :meth:`fit`.

        Parameters
        ----------
        chunks : iterable
            Pairs ``(X, y)``, triples ``(X, y, sample_weight)``, or Dask delayed
            objects that give them.
        groups : array-like of shape (n_samples,), default=None
            Labels for the splitter, for all chunks together.

        Returns
        -------
        self
        """
        with (
            progress_bar(self.verbose, "Reading", "samples") as bar,
            open_chunks(chunks, self._read, groups, bar.update) as source,
        ):
            self._findings = source.screen(self.guesses)
            return self._fit(source.reservoir, None if source.are_all_kept else source)

    @single_blas_thread()
    def _fit(self, samples: Samples, chunks: Chunks | None = None) -> Self:
        """Fit the samples or, if they only stand for chunks, those."""
        n_values = samples.x.n_values + samples.y.n_values
        can_wait = chunks is None and n_values <= _MOST_WAITING_VALUES
        if can_wait:  # Users may change their arrays in the meantime.
            samples = samples.take(np.arange(len(samples)))
        given = self.get_params(deep=False)
        bases = given.get("x_basis"), given.get("y_basis")
        # Under a ridge, the levels need an indicator each, or the first would matter.
        intercept = bool(self.fit_intercept) if samples.x.curves else None
        designs = Designs.fit(samples, *bases, intercept)
        settings = Settings.read(given, designs, (chunks or samples).weights.size)
        layout = settings.grid.layout
        rows = designs.rows(samples)
        source, x = chunks or samples, samples.x if chunks is None else None
        splits = make_splits(self.cv, source.weights, source.groups, x)

        whole: Data
        if chunks is None:
            as_rows = use_rows(layout, len(samples))
            check_memory(layout, len(splits), len(samples) if as_rows else None)
            whole, folds = training_sets(designs, samples, rows, splits, as_rows)
        else:
            cells = Cells.of(splits, len(chunks.weights))
            check_memory(layout, max(len(splits), len(cells.roles)), None)
            moments = chunks.moments(designs, cells)
            whole = Moments.pool([moments[cell] for cell in sorted(moments)])
            folds = cells.folds(moments)
        share = 1.0 if chunks is None else rows.weight / whole.weight
        covariates = designs, samples, rows, share, bool(self.fit_intercept)
        adjust = partial(covariate_adjustment, *covariates)
        model, fold_fits = train(whole, source.weights.size, folds, settings, adjust)

        self._record(designs, model)
        if chunks is None:
            used, residuals = samples.weights.used, model.linear_map.predict(rows.x)
            residuals -= rows.y
            residuals *= np.sqrt(rows.weights[:, None])
            residuals /= model.y_scale[designs.y.variables]
            residuals = residuals if len(used) == len(samples) else residuals[used]
            findings = self._findings.with_outliers(residuals, used)
            self._findings = findings.with_dependence(residuals, samples.weights)
        fold_of = _fold_of(splits, len(source.weights))
        fold_of = fold_of if chunks is None else fold_of[chunks.kept]
        self._assessment = Deferred(
            partial(
                assess,
                designs,
                model,
                samples,
                self._findings,
                rows,
                fold_of,
                fold_fits,
            )
        )
        self._covariate_estimates = None
        if designs.x.domains and designs.x.scalars.names:
            job = partial(covariate_estimates, *covariates, model.unsmoothed)
            self._covariate_estimates = Deferred(job)
            if not can_wait:
                self._covariate_estimates()
        if not can_wait:
            self._assessment()
        return self

    def _record(self, designs: Designs, model: NestedFit) -> None:
        self._designs, self._model = designs, model
        chosen = model.grid.parameters(model.candidate)
        unused = [name for name in PENALTIES if not hasattr(self, name)]
        for name in chosen.keys() - {*unused, *model.grid.x_ranks}:
            setattr(self, f"{name}_", chosen[name])
        self.x_rank_, self.x_support_ = sum(model.x_ranks), model.x_support
        self.x_loadings_, self.y_loadings_ = model.x_loadings, model.y_loadings
        self.x_shares_, self.y_shares_ = model.x_shares, model.y_shares
        self.x_scale_, self.y_scale_ = model.x_scale, model.y_scale
        self.x_names_ = designs.x.curve_names or designs.x.covariate_names
        self.y_names_ = designs.y.curve_names or designs.y.covariate_names
        self.selection_results_ = model.selection.drop(columns=unused)
        self.sse_, self.df_, self.criteria_ = model.sse, model.df, model.criteria
        self.n_iter_ = model.n_iter
        if not model.converged:
            warn(
                f"The fit did not converge in max_iter={self.max_iter} iterations, and "
                "is the best found so far. Raise max_iter or tol.",
                ConvergenceWarning,
            )

    def _require_effect(self) -> None:
        if not self._model.candidate.rank:
            raise ValueError(
                "The model has rank 0, as the predictors did not help, so it has no "
                "latent variables. To see some anyway, fit it with rank=1."
            )

    def summary(self) -> Summary:
        """Return a report that prints as text, and shows as HTML in a notebook."""
        check_is_fitted(self)
        model, given, (x, y) = self._model, self.get_params(deep=False), self._designs
        data = x.describe() | y.describe()
        more, bases, errors, *_ = self._assessment()
        sections: dict[str, Section] = {"Data": more | data}
        sections |= {"Bases": bases} if bases else {}
        sections |= choice_sections(model, given, self.x_names_)
        sections |= latent_sections(model, self.x_names_, self.y_names_)
        sections["Fit"] = errors | fit_lines(model, given)
        return Summary(type(self).__name__, sections)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.multi_output = True
        return tags


def _fold_of(splits: Sequence[Split], n_samples: int) -> Ints:
    """Return the last fold that holds each sample out, or -1."""
    fold_of = np.full(n_samples, -1)
    for fold, (_, test) in enumerate(splits):
        fold_of[test] = fold
    return fold_of
