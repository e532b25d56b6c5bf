"""Data sets: their sources, their split, their scaling and their fingerprint."""
