"""Compiled passes over examples, and the moments of their losses."""
