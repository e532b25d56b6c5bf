"""Weights and posteriors that other programs saved."""
