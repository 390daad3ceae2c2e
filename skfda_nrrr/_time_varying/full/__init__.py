"""Drift with no rank limit: many Kalman filters, combined by their recent errors."""
