"""What the estimators on curves and on arrays share: parameters and fitting."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.estimators import atomic_fit
from .._core.progress import progress_bar
from .._core.summary import Section, Summary
from .._core.threads import single_blas_thread
from .._core.typing import Floats, Ints
from .._data.chunks import Chunks, open_chunks
from .._data.design import Designs
from .._data.folds import Cells, Split, make_splits, training_sets
from .._data.inputs import Input
from .._data.moments import Data, Moments, Rows
from .._data.samples import Samples, missing_line
from .._inference.dependence import describe_units
from .._inference.errors import error_lines
from .._inference.prediction_band import MOST_SAMPLES
from .report import choice_sections, fit_lines
from .settings import Settings
from .solve.problem import LinearMap
from .training import Model, check_memory, train, use_rows

Rank = int | Sequence[int | str] | str
Penalty = float | Sequence[float] | str


class BaseNestedRegression(RegressorMixin, BaseEstimator, ABC):
    """The fit of both nested estimators, which differ in what they read and show."""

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
            Multiplies each squared error. A weight of 2 is the same as a repeat.
        groups : array-like of shape (n_samples,), default=None
            Labels for the splitter. With an integer ``cv``, no group is split.

        Returns
        -------
        self
        """
        samples = Samples.of(*self._read(X, y), sample_weight, groups)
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
            return self._fit(source.reservoir, None if source.are_all_kept else source)

    @single_blas_thread()
    def _fit(self, samples: Samples, chunks: Chunks | None = None) -> Self:
        """Fit the samples or, if they only stand for chunks, those."""
        given = self.get_params(deep=False)
        bases = given.get("x_basis"), given.get("y_basis")
        designs = Designs.fit(samples, *bases, bool(self.fit_intercept))
        settings = Settings.read(given, designs)
        layout, has_band = settings.grid.layout, bool(designs.y.domains)
        rows = designs.rows(samples)
        samples = designs.with_units(samples, rows) if chunks is None else samples
        source, splits = chunks or samples, []
        if settings.cross_validates or has_band:
            splits = make_splits(self.cv, source.weights, source.groups)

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
        model, fold_fits = train(whole, source.weights.size, folds, settings)

        self._record(designs, model)
        self._lines = (
            missing_line(samples.x, samples.y),
            designs.describe_bases(samples),
        )
        fold_of = _fold_of(splits, len(source.weights))
        fold_of = fold_of if chunks is None else fold_of[chunks.kept]
        self._assess(samples, rows, fold_of, fold_fits, is_whole=chunks is None)
        return self

    def _assess(
        self,
        samples: Samples,
        rows: Rows,
        fold_of: Ints,
        fits: Sequence[LinearMap],
        is_whole: bool,
    ) -> None:
        """Measure the errors on the observed responses, and learn the band."""
        designs, chosen = self._designs, samples.weights.distinct
        first = chosen[:MOST_SAMPLES]  # Thinning would hide how neighbours are alike.
        residuals = (
            rows.y[first] - self._model.linear_map.predict(rows.x[first])
        ) / np.repeat(self.y_scale_, designs.y.blocks[0].dim)
        if is_whole:
            self._lines[0].update(
                describe_units(samples.weights, samples.groups, residuals)
            )
        chosen = chosen[:: -(-len(chosen) // MOST_SAMPLES)]
        few, weights, fold_of = (
            samples.take(chosen),
            samples.weights.pooled[chosen],
            fold_of[chosen],
        )
        x = rows.x[chosen]
        cases = {
            "Training error": (
                self._compare(few.y, self._model.linear_map.predict(x)),
                weights,
            )
        }
        used = np.flatnonzero(fold_of >= 0)
        if len(used) > 1:
            predicted = np.empty((len(x), designs.y.n_columns))
            for fold, fit in enumerate(fits):
                predicted[fold_of == fold] = fit.predict(x[fold_of == fold])
            few, predicted = few.take(used), predicted[used]
            cases["Held-out error"] = self._compare(few.y, predicted), weights[used]
            self._learn_band(few.x, *cases["Held-out error"], predicted)
        self._errors = error_lines(cases)

    def _compare(self, y: Input, rows: Floats) -> Any:
        design = self._designs.y
        return design.compare(y, rows)[0] if design.domains else (y.numbers, rows)

    def _learn_band(
        self, x: Input, residuals: Any, weights: Floats, rows: Floats
    ) -> None:
        """Only a model of curves has a band."""

    def _record(self, designs: Designs, model: Model) -> None:
        self._designs, self._model, self._band = designs, model, None
        chosen = model.candidate._asdict()
        unused = [name for name in chosen if not hasattr(self, name)]
        for name in chosen.keys() - unused:
            setattr(self, f"{name}_", chosen[name])
        self.x_loadings_, self.y_loadings_ = model.x_loadings, model.y_loadings
        self.x_scale_, self.y_scale_ = model.x_scale, model.y_scale
        self.x_names_ = designs.x.curve_names or designs.x.covariate_names
        self.y_names_ = designs.y.curve_names or designs.y.covariate_names
        self.selection_results_ = model.selection.drop(columns=unused)
        self.sse_, self.df_, self.criteria_ = model.sse, model.df, model.criteria
        self.n_iter_ = model.n_iter
        if not model.converged:
            warnings.warn(
                f"The fit did not converge in max_iter={self.max_iter} iterations, and "
                "is the best found so far. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=6,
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
        data = {"Samples": f"{model.n_samples:,}"} | x.describe() | y.describe()
        missing, bases = self._lines
        sections: dict[str, Section] = {"Data": data | missing}
        sections |= {"Bases": bases} if bases else {}
        sections |= choice_sections(model, given)
        sections["Fit"] = self._errors | fit_lines(model, given)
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
