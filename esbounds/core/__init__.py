"""Gaussian posteriors, and training them against a bound. It knows no file, config or run."""
