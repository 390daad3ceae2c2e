"""Models that are linear in some features of the curves."""
