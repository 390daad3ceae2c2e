"""Between tables and curves."""

from ._lag import lag
from ._long import from_long, to_long

__all__ = ["from_long", "lag", "to_long"]
