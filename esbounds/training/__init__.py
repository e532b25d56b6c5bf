"""Objectives, priors and the one loop."""
