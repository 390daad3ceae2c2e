"""Between tables and curves."""

from ._lag import lag, next_lags
from ._long import from_long, to_long

__all__ = ["from_long", "lag", "next_lags", "to_long"]
