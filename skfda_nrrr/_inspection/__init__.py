"""Tools that refit or resample a model. No model imports them."""
