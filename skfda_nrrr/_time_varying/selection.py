"""The search over ranks, origins and starts, and the choice among them by BIC."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.memory import require_memory
from .._core.scaling import leading_signs
from .._core.typing import Floats
from .conditioning import Conditioning
from .em import Ascent
from .inputs import TimeRows
from .parameters import Parameters
from .start import Starts, read_start
from .state_space import Timeline

# Starts are compared after so many iterations, and the best goes on (Biernacki, Celeux
# and Govaert, 2003).
_SHORT_RUN = 4
# Closer BICs are a tie, which order decides and rounding does not.
_TIE = 1e-2
# An open search ends once this many ranks in a row fail to lower the BIC.
_PATIENCE = 2


@dataclass(frozen=True)
class Run:
    """A run of EM for one rank, origin and start."""

    conditioning: Conditioning
    timeline: Timeline
    ascent: Ascent

    @property
    def rank(self) -> int:
        return self.ascent.parameters.rank

    def path(self) -> Floats:
        """Return the log-likelihoods so far, of the responses in the user's units."""
        shift = self.timeline.n_observed * self.conditioning.y.log_volume()
        return np.array(self.ascent.path) - shift

    def relative_bic(self) -> float:
        penalty = _complexity(self.ascent.parameters, self.timeline)[1]
        return penalty - 2 * self.ascent.path[-1]

    def describe(self) -> dict[str, Any]:
        n_parameters, penalty = _complexity(self.ascent.parameters, self.timeline)
        path = self.path()
        return {
            "rank": self.rank,
            "bic": penalty - 2 * path[-1],
            "log_likelihood": path[-1],
            "n_parameters": n_parameters,
            "origin": self.conditioning.origin,
            "n_iter": len(path) - 1,
            "converged": self.ascent.converged,
        }


class RankSearch:
    """Fits one model to one data set, at any ranks."""

    def __init__(
        self,
        data: TimeRows,
        conditionings: list[Conditioning],
        init: Mapping[str, Any] | None,
        ascend: Callable[[Parameters, Timeline], Ascent],
    ) -> None:
        self._init, self._ascend = init, ascend
        self._variants = []
        for conditioning in conditionings:
            timeline = conditioning.timeline(data)
            starts = Starts(timeline, conditioning.model, conditioning.diagonal)
            self._variants.append((conditioning, timeline, starts))

    def select(
        self, ranks: Sequence[int], stop_early: bool, max_iter: int
    ) -> tuple[Run, pd.DataFrame]:
        """Return the candidate with the lowest BIC, and a row for each rank tried."""
        runs: list[Run] = []
        for run in self.leaders(ranks, max_iter):
            runs.append(run)
            if stop_early and run.rank >= _best(runs).rank + _PATIENCE:
                break
        (winner := _best(runs)).ascent.run(max_iter)
        table = pd.DataFrame(map(Run.describe, runs), [run.rank for run in runs])
        is_selected = table["rank"] == winner.rank
        return winner, table.assign(score=table["bic"], selected=is_selected)

    def leaders(self, ranks: Sequence[int], max_iter: int) -> Iterator[Run]:
        """Yield a rough fit of each rank."""
        for rank in ranks:
            candidates = self._candidates(rank)
            for candidate in candidates:
                candidate.ascent.run(min(_SHORT_RUN, max_iter), roughly=True)
            (leader := _best(candidates)).ascent.run(max_iter, roughly=True)
            yield leader

    def _candidates(self, rank: int) -> list[Run]:
        candidates: list[Run] = []
        for conditioning, timeline, starts in self._variants:
            require_memory(
                conditioning.model.n_floats(rank, timeline),
                f"A fit of rank {rank} to {len(timeline.y):,} rows",
                "Use a lower rank, fewer columns or the latest rows only.",
            )
            if self._init:
                points = [read_start(self._init, rank, starts, conditioning)]
            else:
                # The static fit is the same for every origin, so one tries it.
                points = [] if candidates else [starts.static(rank)]
                points.append(starts.local(rank))
            candidates += [
                Run(conditioning, timeline, self._ascend(start, timeline))
                for start in points
            ]
        return candidates


def _best(candidates: list[Run]) -> Run:
    lowest = min(candidate.relative_bic() for candidate in candidates)
    return next(c for c in candidates if c.relative_bic() <= lowest + _TIE)


def _complexity(parameters: Parameters, timeline: Timeline) -> tuple[int, float]:
    """Return the number of free parameters, and the BIC's penalty for them.

    Each costs the logarithm of the number of draws that inform it. For the prior those
    are the rows of the initial state, however long the series is.
    """
    rank, n_responses = parameters.rank, timeline.y.shape[1]
    triangle = rank * (rank + 1) // 2
    n_noise = n_responses
    if not parameters.noise.diagonal:
        n_noise = n_responses * (n_responses + 1) // 2
    subspace = rank * (len(parameters.factor) - rank)
    by_rows = subspace + triangle + n_noise + parameters.exog_coef.size
    by_states = parameters.n_prior_parameters
    penalty = by_rows * np.log(timeline.n_observed)
    penalty += by_states * np.log(len(parameters.initial_state))
    return by_rows + by_states, float(penalty)


def in_standard_form(
    parameters: Parameters, n_steps: int, conditioning: Conditioning
) -> Parameters:
    """Return the same model with an orthonormal factor, its largest direction first.

    The variable that weighs most in each of the factor's columns does so positively.
    """
    factor, triangle = np.linalg.qr(parameters.factor)
    typical = parameters.prior + parameters.drift * n_steps / 2
    rotation = np.linalg.eigh(triangle @ typical @ triangle.T).eigenvectors[:, ::-1]
    x, y = conditioning.x, conditioning.y
    to_variables = parameters.sides(x.forward.T * x.spreads, y.backward / y.spreads)[0]
    rotation = rotation * leading_signs(to_variables.T @ factor @ rotation)
    change = rotation.T @ triangle
    return replace(
        parameters,
        factor=factor @ rotation,
        drift=_symmetric(change @ parameters.drift @ change.T),
        prior=_symmetric(change @ parameters.prior @ change.T),
        initial_state=parameters.initial_state @ change.T,
    )


def _symmetric(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2
