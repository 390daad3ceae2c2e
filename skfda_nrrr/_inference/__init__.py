"""Bands, resampling and tests, for the models of any family."""
