"""The public bounds: arguments checked, evaluated in float64, rounded outward.

Traced arguments go through the same formulas, but are neither refused nor rounded.
"""
