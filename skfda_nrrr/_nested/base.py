"""What the estimators on curves and on arrays share: parameters and fitting."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import Tags, check_random_state, check_scalar

from .._fitting import as_frequencies, atomic_fit
from .._resources import progress_bar, single_blas_thread
from .._typing import Floats
from .chunks import Source, open_chunks
from .criteria import CRITERIA
from .encoding import Batch, Encoder
from .moments import Data, Moments
from .options import Options
from .problem import LinearMap
from .scoring import FoldData
from .solver import Candidate, Start
from .splits import (
    TRAIN,
    Cells,
    Split,
    beyond_samples,
    compact,
    fold_data,
    make_splits,
    read_splits,
    split_rows,
)
from .training import Settings, check_memory, train, use_rows

Rank = int | Sequence[int | str] | str
Penalty = float | Sequence[float] | str
HeldOut = list[tuple[LinearMap, np.ndarray]]  # Each fold's fit and test samples.


class BaseNestedRegression(RegressorMixin, BaseEstimator, ABC):
    """Fits whatever a subclass can read and encode as rows."""

    # Whether folds are needed even when nothing is selected by them.
    _calibrates: ClassVar[bool] = False

    @staticmethod
    @abstractmethod
    def _read(X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Batch: ...

    @abstractmethod
    def _encoder_maker(self) -> Callable[[Batch], Encoder]: ...

    def _finish(self, on_batch: Callable[[Callable], Any], held_out: HeldOut) -> None:
        """Set a subclass's own attributes; `on_batch` applies a function to samples."""

    def _choices(self, encoder: Any) -> dict[str, Any]:
        """Return what the user gave for each field of a candidate."""
        return {name: getattr(self, name, 0.0) for name in Candidate._fields}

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
            Weights of the squared errors. An integer acts as that many copies.
        groups : array-like of shape (n_samples,), default=None
            Labels for the splitter. With an integer ``cv``, no group is split.

        Returns
        -------
        self
        """
        with single_blas_thread():
            batch = self._read(X, y, sample_weight)
            encoder = self._encoder_maker()(batch)
            settings = self._settings(encoder)
            splits: list[Split] = []
            if settings.cross_validates or self._calibrates:
                splits = make_splits(
                    self.cv, batch.fingerprints(), batch.weights, groups
                )
            layout, n_rows = settings.options.layout, len(batch.weights)
            as_rows = use_rows(layout, n_rows)
            check_memory(layout, len(splits), n_rows if as_rows else None)

            rows = encoder.rows(batch)
            if encoder.borrows(batch):
                refill = partial(_refilled_fold, encoder, batch, as_rows)
                folds: Sequence[FoldData] = [partial(refill, s) for s in splits]
            else:
                folds = fold_data(rows, splits, as_rows) if splits else []
            n_samples = as_frequencies(batch.weights).sum()
            maps = self._train(
                encoder, compact(rows, as_rows), n_samples, folds, settings
            )
            held_out = [(fit, s[1]) for fit, s in zip(maps, splits, strict=True)]
            self._finish(lambda function: function(batch), held_out)
        return self

    @atomic_fit
    def fit_chunks(
        self, chunks: Iterable[Any], groups: ArrayLike | None = None
    ) -> Self:
        """Fit data that do not fit in memory together, reading each chunk once.

        The model is the one that :meth:`fit` gives for the joined chunks. The first
        chunk stands for all in four things: the default bases, the levels of
        categorical columns, how gaps are filled, and the prediction band.

        Folds that depend on the number of samples are known only after the last
        chunk. Until then the chunks' coordinates wait in a temporary file, or on the
        Dask workers.

        Parameters
        ----------
        chunks : iterable
            Pairs ``(X, y)``, triples ``(X, y, sample_weight)``, or Dask delayed
            objects that give them. Dask computes the moments on its workers.
        groups : array-like of shape (n_samples,), default=None
            Labels for the splitter, for all chunks together.

        Returns
        -------
        self
        """
        with single_blas_thread():
            with progress_bar(self.verbose, "Reading", "samples") as bar:
                source = open_chunks(chunks, self._read, bar.update)
                encoder = source.on_first(self._encoder_maker())
                settings = self._settings(encoder)
                layout = settings.options.layout
                check_memory(layout, 0, None)
                splits, cells = self._plan_chunks(source, encoder, settings, groups)
                check_memory(layout, max(len(splits), len(cells.roles)), None)
                tally = source.tally(encoder, cells)
            if len(cells.labels) - 1 > tally.n_rows:
                raise beyond_samples(tally.n_rows)
            whole = Moments.pool([tally.moments[k] for k in sorted(tally.moments)])
            n_samples = whole.weight if tally.whole_weights else tally.n_weighted
            folds = cells.folds(tally.moments)
            maps = self._train(encoder, whole, n_samples, folds, settings)
            held_out = [(fit, s[1]) for fit, s in zip(maps, splits, strict=True)]
            self._finish(source.on_first, held_out)
        return self

    def _plan_chunks(
        self, source: Source, encoder: Encoder, settings: Settings, groups: Any
    ) -> tuple[list[Split], Cells]:
        if not settings.cross_validates:
            splits = source.on_first(_own_splits) if self._calibrates else []
            return splits, Cells.of(splits, later_role=TRAIN)
        if isinstance(self.cv, PredefinedSplit):
            splits = read_splits(self.cv.split())
        elif isinstance(self.cv, Integral) or hasattr(self.cv, "split"):
            if isinstance(self.cv, Integral):
                check_memory(settings.options.layout, int(self.cv), None)
            splits = make_splits(self.cv, *source.census(encoder), groups)
        else:
            splits = read_splits(self.cv)
        return splits, Cells.of(splits)

    def _train(
        self,
        encoder: Any,
        whole: Data,
        n_samples: float,
        folds: Sequence[FoldData],
        settings: Settings,
    ) -> list[LinearMap]:
        if settings.cross_validates and not folds:
            raise ValueError(
                "Cross-validation needs at least two different samples (or groups) of "
                "positive weight. Give more, or fix the ranks and penalties."
            )
        model, fold_maps = train(whole, float(n_samples), folds, settings)
        self._encoder, self._model = encoder, model
        for name, value in model.candidate._asdict().items():
            if hasattr(self, name):
                setattr(self, f"{name}_", value)
        self.x_loadings_, self.y_loadings_ = model.x_loadings, model.y_loadings
        self.x_scale_, self.y_scale_ = model.x_scale, model.y_scale
        unused = [name for name in Candidate._fields if not hasattr(self, name)]
        self.selection_results_ = model.selection.drop(columns=unused)
        self.sse_, self.df_, self.criteria_ = model.sse, model.df, model.criteria
        self.n_iter_ = model.n_iter
        if not model.converged:
            warnings.warn(
                f"The fit did not converge in max_iter={self.max_iter} iterations, and "
                "is the best found so far. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return fold_maps

    def _settings(self, encoder: Encoder) -> Settings:
        if self.criterion not in ("cv", *CRITERIA):
            raise ValueError(
                f"criterion must be one of {('cv', *CRITERIA)}, not {self.criterion!r}."
            )
        if self.one_standard_error and self.criterion != "cv":
            raise ValueError("one_standard_error needs criterion='cv'.")
        if isinstance(self.cv, Integral):
            check_scalar(self.cv, "cv", Integral, min_val=2)
        elif isinstance(self.cv, str) or not (
            hasattr(self.cv, "split") or isinstance(self.cv, Iterable)
        ):
            raise ValueError(
                "cv must be a number of folds, a scikit-learn splitter or an iterable "
                f"of (train, test) splits, not {self.cv!r}."
            )
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.n_random_starts, "n_random_starts", Integral, min_val=0)

        choices = self._choices(encoder)
        x_penalties = choices["alpha"], choices["x_smoothing"]
        layout = encoder.layout(
            fit_intercept=bool(self.fit_intercept),
            scale=bool(self.scale),
            x_penalised=not all(isinstance(w, Real) and w == 0 for w in x_penalties),
        )
        options = Options.read(choices, layout)
        return Settings(
            options=options,
            criterion=self.criterion,
            one_standard_error=bool(self.one_standard_error),
            starts=self._starts(options),
            tol=float(self.tol),
            max_iter=int(self.max_iter),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _starts(self, options: Options) -> list[Start]:
        p, d = options.layout.n_predictors, options.layout.n_responses
        random = check_random_state(self.random_state)
        starts: list[Start] = [
            (random.standard_normal((p, p)), random.standard_normal((d, d)))
            for _ in range(self.n_random_starts)
        ]
        v = _read_start(self.x_loadings_init, "x", p, options.values["x_rank"][-1])
        u = _read_start(self.y_loadings_init, "y", d, options.values["y_rank"][-1])
        return starts if v is None and u is None else [(v, u), *starts]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.multi_output = True
        return tags


def _read_start(given: Any, side: str, n_variables: int, rank: int) -> Floats | None:
    if given is None:
        return None
    start = np.array(given, dtype=np.float64)
    start = start[:, None] if start.ndim == 1 else start
    if start.ndim != 2 or len(start) != n_variables or start.shape[1] < rank:
        raise ValueError(
            f"{side}_loadings_init has shape {start.shape}, but needs {n_variables} "
            f"rows and at least {rank} columns, the largest {side}_rank that may be "
            f"used. Fix {side}_rank, or give more columns."
        )
    if not np.isfinite(start).all():
        raise ValueError(f"{side}_loadings_init must be finite.")
    return start


def _own_splits(batch: Batch) -> list[Split]:
    return make_splits(5, batch.fingerprints(), batch.weights, None)


def _refilled_fold(
    encoder: Encoder, batch: Batch, as_rows: bool, split: Split
) -> tuple[Data, Data]:
    """Return a fold whose gaps are filled from its own training samples."""
    return split_rows(encoder.relearn(batch.take(split[0])).rows(batch), split, as_rows)
