"""Function-on-function regression with an effect for each predictor."""
