"""Models that see curves through their distances, and dynamic time warping."""
