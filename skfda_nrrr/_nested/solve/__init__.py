"""One fit at given ranks and penalties, on plain arrays."""
