"""Independent units, covariances, bands and tests. It knows no model."""
