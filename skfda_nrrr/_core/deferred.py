"""Work that is done when its result is first needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from .threads import single_blas_thread

Result = TypeVar("Result")


class Deferred(Generic[Result]):
    """Once it has run it drops its job, and with that the job's data."""

    def __init__(self, job: Callable[[], Result]) -> None:
        self._job: Callable[[], Result] | None = job

    def __call__(self) -> Result:
        if (job := self._job) is not None:
            with single_blas_thread():
                self._result = job()
            self._job = None
        return self._result

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the result alone."""
        return {"_result": self(), "_job": None}


class Forgetful:
    """Its pickle leaves out the cached properties, which are found again on demand."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {
            name: value
            for name, value in (state or {}).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
