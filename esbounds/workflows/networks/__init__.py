"""Measuring a run's classifier or regressor, and stating its claims."""
