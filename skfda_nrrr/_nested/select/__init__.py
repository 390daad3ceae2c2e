"""The choice of ranks and penalties, on plain arrays."""
