"""What a running fit tells the user: warnings at their own line, and progress."""

import contextlib
import os
import sys
import warnings
from pathlib import Path

from tqdm import tqdm

_INSIDE = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__
_DELAY_SECONDS = 3.0


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def progress_bar(
    verbose: bool | int | None, description: str, unit: str, total: int | None = None
) -> tqdm:
    """Return a bar that shows always (true), never (false), or on a long job in a
    terminal or notebook (None).
    """
    if sys.stderr is None:  # As in a program without a console.
        return tqdm(disable=True)
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        unit=f" {unit}",
        total=total,
        leave=bool(verbose),
        delay=0 if verbose else _DELAY_SECONDS,
        disable=not (watched if verbose is None else verbose),
    )
