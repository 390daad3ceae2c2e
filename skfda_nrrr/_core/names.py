"""Names of variables and times: making them up, and looking them up."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral

import numpy as np
import pandas as pd


def with_defaults(names: Iterable[Hashable], prefix: str) -> list[str]:
    """Return names as text, with the prefix and position for those that are None."""
    return [f"{prefix}{k}" if n is None else str(n) for k, n in enumerate(names)]


def latent_names(role: str, count: int) -> list[str]:
    return [f"latent {role} {k}" for k in range(count)]


def find(key: Hashable, names: Sequence[Hashable] | pd.Index, role: str) -> int:
    """Return the position that an index or a name stands for."""
    labels = pd.Index(names, tupleize_cols=False)
    places = np.arange(len(labels))
    if isinstance(key, Integral):
        found = places[int(key) :][:1] if int(key) >= -len(labels) else places[:0]
    else:
        found = np.ravel(places[labels.get_loc(key)]) if key in labels else places[:0]
    if len(found) != 1:
        fault = "names several" if len(found) else "is not one of the"
        raise ValueError(
            f"{role}={key!r} {fault} {role}s ({listing(labels)}). Give a name that "
            f"stands once, or an index below {len(labels)}."
        )
    return int(found[0])


def listing(names: Sequence[Hashable] | pd.Index, most: int = 8) -> str:
    """Count some names, and give the first few."""
    more = ", ..." * (len(names) > most)
    return f"{len(names)}: {', '.join(map(str, names[:most]))}{more}"
