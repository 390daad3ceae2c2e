"""How estimators are fitted, and how tools find one in a Pipeline."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic_fit(fit: Method) -> Method:
    """Make a fit all or nothing: if it fails, the estimator stays as it was."""

    @functools.wraps(fit)
    def fit_on_draft(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = copy.copy(self)
        for name in list(vars(draft)):
            is_cached = isinstance(
                getattr(type(draft), name, None), functools.cached_property
            )
            if is_cached or name.endswith("_"):
                delattr(draft, name)
        fit(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return cast(Method, fit_on_draft)


def last_step(model: Any, *kinds: type, fitted: bool = True) -> Any:
    """Return the estimator that a tool works on, if it is of one of these kinds."""
    model = _steps(model)[-1]
    if not isinstance(model, kinds):
        raise TypeError(
            f"This takes a {' or a '.join(kind.__name__ for kind in kinds)}, or a "
            f"Pipeline that ends in one, not a {type(model).__name__}. Of a search, "
            "pass its best_estimator_."
        )
    if fitted:
        check_is_fitted(model)
    return model


def last_input(model: Any, X: Any, refit: bool = False) -> Any:
    """Return X as the last step of a Pipeline sees it. `refit` fits the others."""
    for step in _steps(model)[:-1] if X is not None else ():
        X = step.fit_transform(X) if refit else step.transform(X)
    return X


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [model]
    used = (step for _, step in model.steps if step not in (None, "passthrough"))
    return [inner for step in used for inner in _steps(step)]
