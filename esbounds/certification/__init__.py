"""Measurements and bounds, joined into certificates."""
