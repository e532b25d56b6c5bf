"""A certified predictor, as an Orbax checkpoint with its certificates beside it."""
