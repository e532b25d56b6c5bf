"""Data sets and logs: their sources, their split and their fingerprint."""
