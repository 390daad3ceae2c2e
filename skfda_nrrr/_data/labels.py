"""A response that names each sample's class."""

from typing import Any

import numpy as np
import pandas as pd

from .checks import WrongInputError
from .inputs import Input
from .reading import holds_curves

_MOST_CLASSES = 100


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
