"""What every layer shares. It knows neither scikit-fda nor any model."""
