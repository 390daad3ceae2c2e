"""Work that is done when its result is first needed."""

from collections.abc import Callable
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
