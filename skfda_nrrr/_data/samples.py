"""The arguments of a fit together: predictors, responses, weights and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.parameters import as_floats
from .._core.scaling import reciprocal
from .._core.typing import Floats, Ints
from .._core.weights import Weights, check_total, read_weights
from .checks import WrongInputError, check_same_order
from .curves import GridCurves
from .frames import as_pandas
from .inputs import Input
from .reading import holds_curves
from .times import as_dates, panel_dates

_MOST_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked training samples."""

    x: Input
    y: Input
    weights: Weights
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls, x: Input, y: Input, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Check all training samples."""
        samples = cls.part(x, y, sample_weight, groups)
        check_total(samples.weights.values)
        samples.check_not_tiny()
        x.check_observed()
        y.check_observed()
        return samples

    @classmethod
    def part(
        cls, x: Input, y: Input, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Skip the checks that only all training samples together can pass."""
        check_paired(x, y, sample_weight=sample_weight, groups=groups)
        weights = Weights(read_weights(sample_weight, len(x)))
        return cls(x, y, weights, read_groups(groups, len(x)))

    def check_not_tiny(self) -> None:
        self.x.check_not_tiny()
        self.y.check_not_tiny()

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Input.join([part.x for part in parts]),
            Input.join([part.y for part in parts]),
            Weights.join([part.weights for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.x)

    @property
    def names(self) -> pd.Index:
        labels = (data.labels for data in (self.x, self.y))
        return next((k for k in labels if k is not None), pd.RangeIndex(len(self)))

    @property
    def dates(self) -> pd.DatetimeIndex | None:
        found = (
            panel_dates(k)[0] for data in (self.x, self.y) for _, k in data.all_labels()
        )
        return next((k for k in found if k is not None and not k.hasnans), None)

    def used(self) -> Self:
        """Return the samples that have a positive weight."""
        return self if self.weights.values.all() else self.take(self.weights.used)

    def row_keys(self) -> list[Floats]:
        """Return numbers that are equal for equal rows. The last are the response's."""
        tables = [_level_codes(self.x.scalars[self.x.categorical])]
        for data in self.x, self.y:
            sampled = (curves.sampled(0) for curves in data.curves.values())
            tables += [data.numbers, *(c.padded(c.values)[1] for c in sampled)]
        return [_weighted_means(table) for table in tables if table.size]

    def canonical_order(self, labels: pd.DataFrame) -> Ints:
        """Return the used samples by date, or else in a random order that depends on
        their data and further `labels` alone. Folds and subsets follow it.
        """
        keys = [
            _weighted_means(_level_codes(labels)),
            self.weights.values,
            *self.row_keys(),
        ]
        order = np.lexsort(keys)
        order = order[self.weights.values[order] > 0]
        order = np.random.default_rng(0).permutation(order)
        dates = self.dates
        return order if dates is None else order[dates[order].argsort(kind="stable")]

    def take(self, samples: Ints) -> Self:
        return type(self)(
            self.x.take(samples),
            self.y.take(samples),
            self.weights.take(samples),
            None if self.groups is None else self.groups[samples],
        )


def _level_codes(table: pd.DataFrame) -> Floats:
    codes = [pd.factorize(column, sort=True)[0] for _, column in table.items()]
    return np.array(codes, np.float64).reshape(-1, len(table)).T


def _weighted_means(values: Floats) -> Floats:
    """Return a number that tells rows apart, and keeps its order in any unit."""
    values = values.reshape(len(values), values[0].size)
    weights = np.random.default_rng(0).random(values.shape[1])
    if not np.isnan(sums := np.einsum("ij,j->i", values, weights)).any():
        return np.asarray(sums)
    weights = weights * ~np.isnan(values)
    return np.nansum(values * weights, axis=1) / np.maximum(weights.sum(axis=1), 1e-300)


def paired_weights(*inputs: Input, sample_weight: Any) -> Floats:
    """Check the inputs of a score, and return their weights."""
    check_paired(*inputs, sample_weight=sample_weight)
    weights = read_weights(sample_weight, len(inputs[0]))
    check_total(weights)
    return weights


def split_weights(y: Input, sample_weight: Any) -> tuple[Input, Any, Floats | None]:
    """Read weights that may be given for each value. Return y with gaps where they are
    zero, each sample's mean weight, and the values' weights over that.
    """
    if np.ndim(sample_weight) != 2:
        return y, sample_weight, None
    curves, weights = y.curves[None], as_floats(sample_weight, "sample_weight")
    if not isinstance(curves, GridCurves) or weights.shape != curves.values.shape[:2]:
        raise ValueError(
            f"sample_weight has shape {weights.shape}. A weight for each value needs "
            "y as an FDataGrid and its shape (samples, points)."
        )
    weights = np.where(np.isnan(curves.values).all(axis=2), 0, weights)
    read_weights(weights.min(axis=1), len(weights))
    means = weights.sum(axis=1) * reciprocal(np.count_nonzero(weights, axis=1))
    values = np.where(
        (weights == 0)[..., None] & (means > 0)[:, None, None], np.nan, curves.values
    )
    index = sample_weight.index if isinstance(sample_weight, pd.DataFrame) else None
    return (
        replace(y, curves={None: replace(curves, values=values)}),
        means if index is None else pd.Series(means, index),
        weights * reciprocal(means)[:, None],
    )


def check_paired(*inputs: Input, **extras: Any) -> None:
    """Check that all describe the same samples, in one order."""
    first = inputs[0]
    for other in inputs:
        if len(other) != len(first):
            raise ValueError(
                f"{first.label} has {len(first)} samples and {other.label} has "
                f"{len(other)}. Give one of each for every sample, on the first axis."
            )
    labelled = [labels for one in inputs for labels in one.all_labels()]
    for name, extra in extras.items():
        labelled.append((name, extra.index if isinstance(extra, pd.Series) else None))
    check_same_order(labelled)
    if first.form == "frame" and len(inputs) > 1:
        for curves in first.curves.values():
            _check_same_dates(curves.label, curves.labels, inputs[1])


def _check_same_dates(label: str, labels: pd.Index | None, y: Input) -> None:
    """A row of a table is one time."""
    if labels is None or y.labels is None or labels.equals(y.labels):
        return
    found, other = as_dates(labels), as_dates(y.labels)
    if found is None or other is None:
        return
    if (
        rows := np.flatnonzero(found.tz_localize(None) != other.tz_localize(None))
    ).size:
        raise ValueError(
            f"Sample {rows[0]} of {label} is dated {labels[rows[0]]}, and that of "
            f"{y.label} {y.labels[rows[0]]}. Take the same dates from both. For "
            "earlier curves, use tables.lag, or remove their sample_names."
        )


def read_groups(groups: Any, n_samples: int) -> np.ndarray | None:
    """Return each sample's label."""
    if groups is None:
        return None
    if np.shape(groups) != (n_samples,):
        raise ValueError(
            f"groups has shape {np.shape(groups)}, but there are {n_samples} samples. "
            "Give one label for each."
        )
    is_nested = isinstance(groups, pd.MultiIndex)
    labels = pd.Series(groups.to_flat_index() if is_nested else as_pandas(groups))
    if (missing := np.flatnonzero(labels.isna())).size:
        raise ValueError(
            f"groups has no label for sample {missing[0]}. Give it one: its own, if it "
            "belongs with no other sample."
        )
    return labels.to_numpy()


def missing_line(
    *inputs: Input, treatments: Sequence[str] = ("filled in", "filled in")
) -> dict[str, str]:
    """Return the line of a summary that says what became of each input's gaps."""
    parts = [
        f"{100 * share:.3g}% of {one.label}, {treatment}"
        for one, treatment in zip(inputs, treatments, strict=False)
        if (share := one.missing_share())
    ]
    return {"Missing": "; ".join(parts) or "none"}


def read_labels(data: Any, label: str) -> tuple[Input, np.ndarray]:
    """Return an indicator of each class, and the sorted classes."""
    is_column = data is not None and not holds_curves(data)
    if not is_column or np.shape(data)[1:] not in ((), (1,)) or not np.ndim(data):
        raise WrongInputError(
            f"This requires {label} to be passed as one column of labels, not as "
            f"{type(data).__name__}. Fit a classifier to each column of a table."
        )
    index = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
    labels = pd.DataFrame(data).iloc[:, 0].astype(object)
    if (missing := np.flatnonzero(labels.isna())).size:
        raise ValueError(
            f"Sample {missing[0]} of {label} has no label. Give it one, or remove that "
            "sample from all inputs."
        )
    kind = pd.api.types.infer_dtype(labels)
    if kind in ("mixed", "mixed-integer"):
        raise ValueError(f"{label} mixes text with other labels. Give one type.")
    values = np.array(labels.tolist())
    classes, codes = np.unique(values, return_inverse=True)
    is_measured = values.dtype.kind == "f" and (values != values.round()).any()
    if len(classes) > min(_MOST_CLASSES, len(values) / 2 if is_measured else np.inf):
        raise ValueError(
            f"{label} has {len(classes)} distinct values, so it is continuous or has "
            f"too many classes (at most {_MOST_CLASSES}). To predict numbers or "
            "counts, use ScalarOnFunctionRegression or MultiKernelRegression."
        )
    indicators = pd.DataFrame(np.eye(len(classes))[codes])
    return Input(label, "array", {}, indicators, index), classes
