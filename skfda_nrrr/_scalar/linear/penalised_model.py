"""What the two penalised estimators share: the choice of a penalty, a formula's terms,
and its groups.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..._core.scaling import reciprocal
from ..._core.summary import Section
from ..._core.threads import single_blas_thread
from ..._core.typing import Floats
from ..._data.inputs import Input, read_predictors
from ..._data.samples import Samples
from ..._glm.families import Likelihood, Poisson
from ..._glm.mixed import Slab, predict_effects
from .coefficients import CoefficientFunctions
from .fit import LinearFit
from .newton import LinkPath
from .paths import GaussianPath, PenalisedPath, PenaltyChoice, learn_covariance
from .smoothing import Smoothing, describe_penalty


class PenalisedModel(CoefficientFunctions):
    formula: str | None
    criterion: str
    _level_effects: Floats | None = None  # (effects, responses or classes)

    def _read_predictors(self, X: Any) -> Input:
        if self.formula is None:
            return read_predictors(X, images=True)
        return self._specified().read(X, images=True)

    def _choose(
        self,
        samples: Samples,
        responses: Sequence[Floats],
        family: Likelihood | None,
        n_events: float,
    ) -> tuple[Floats, list[PenaltyChoice], list[float]]:
        """Return the design's rows, and the penalty with its order for each of some
        (samples, columns) responses.
        """
        smoothing = Smoothing.read(self.get_params(deep=False), samples.x)
        features = self._fit_terms(samples, smoothing.basis)
        rows, offset = self._terms(features), self._terms.offset(features)
        if len(self._terms.offsets) and responses[0].shape[1] > 2:
            raise ValueError(
                "An offset is added to the log odds, so it needs two classes."
            )
        maps = smoothing.maps(self._terms, rows, samples.weights, n_events)
        designs, choices = None, []
        for y in responses:
            linear = np.log(y + y.mean() / 2) if isinstance(family, Poisson) else y
            linear = linear - offset[:, None] * (y.shape[1] == 1)
            given = samples.weights, self._grouping, self._terms.has_intercept
            covariance = learn_covariance(rows, maps[-1], linear, *given)
            # Without units, the responses share their designs.
            if designs is None or samples.weights.labels is not None:
                designs = smoothing.designs(rows, maps, covariance)
            paths: list[PenalisedPath] = [
                GaussianPath(design, covariance, linear[:, 0])
                if family is None
                else LinkPath(design, covariance, rows, y, family, offset)
                for design in designs
            ]
            choices.append(PenaltyChoice.among(paths, smoothing.alphas, self.criterion))
        return features, choices, [smoothing.orders[k.place] for k in choices]

    def _predict_levels(self, means: Floats, is_log: bool) -> None:
        """Keep each level's best linear predictor, as in the general model: of what it
        adds to the mean or, under a logarithmic link, of the share that it adds.
        """
        self._level_effects = None
        if self._grouping is None or not (
            self.formula and self._specified().random_terms(False)
        ):
            return
        y, weights, effects = self._responses.values, self._responses.weights, []
        design = self._grouping.matrix(self._grouping.table)
        for k, (values, mean) in enumerate(
            zip(y[weights.used].T, means[weights.used].T, strict=True)
        ):
            covariance = self._choices[k % len(self._choices)].path.covariance
            assert covariance.random is not None
            slopes = mean if is_log else np.ones(len(mean))
            residuals = (values - mean) * reciprocal(slopes)
            rows = np.arange(len(mean))
            slab = Slab(
                slice(1), rows, weights.relative[weights.used] * slopes, residuals[None]
            )
            given = self._grouping.places, covariance.random, np.ones((1, len(mean)))
            effects.append(predict_effects(slab, design, *given)[1][0])
        self._level_effects, self._is_log = np.transpose(effects), is_log

    def _group_effects(self, X: Any) -> Floats | float:
        """Return what known levels add on the link's scale."""
        if self._level_effects is None or self._grouping is None:
            return 0.0
        table = self._specified().random_table(X, len(X), None, required=False)
        self._grouping.warn_if_all_new(table)
        effects = self._grouping.matrix(table) @ self._level_effects
        # A linear predictor may pass zero. Half a count in all samples is the least.
        return (
            np.log(np.maximum(1 + effects, 0.5 / len(self._rows)))
            if self._is_log
            else effects
        )

    @single_blas_thread()
    def terms(self) -> pd.DataFrame:
        """Return a row for each term, as :meth:`FunctionOnFunctionRegression.terms`
        does.

        Returns
        -------
        table : DataFrame
            Indexed by ``predictor`` and ``kind``, which is "curve" or "scalar", and
            first by the response if there are several. ``share`` is the variance of the
            term's part of the fit, over the sum of those. ``p_value`` tests the term
            given all others. A factor has one row.
        """
        check_is_fitted(self)
        by_response: dict[Any, list[LinearFit]] = {}
        for fit in self._fits:
            by_response.setdefault(fit.source, []).append(fit)
        weights = self._responses.weights
        tables = [
            self._terms.term_table(k, self._rows, weights) for k in by_response.values()
        ]
        return pd.concat(tables, keys=self._outputs) if len(tables) > 1 else tables[0]

    def _summary_tables(self) -> dict[str, Section]:
        terms = {} if self.formula is None else {"Terms": self.terms()}
        return terms | super()._summary_tables()

    def _summary_model(self) -> dict[str, str]:
        lines = {} if self.formula is None else {"Formula": str(self.formula)}
        return lines | self._design.describe() | self._bases | describe_penalty(self)
