"""Warnings that point at the user's own line."""

import contextlib
import os
import sys
import warnings
from pathlib import Path

_INSIDE = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
