"""Progress bars."""

import sys

from tqdm import tqdm

_DELAY_SECONDS = 3.0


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
