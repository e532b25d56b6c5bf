"""Certificates on the 0-1 risk of one fixed set of weights."""
