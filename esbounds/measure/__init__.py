"""Compiled passes over examples, summed in float64 on the host."""
