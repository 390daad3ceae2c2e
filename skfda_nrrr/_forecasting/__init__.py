"""Forecasts of a series of curves, several steps ahead."""
