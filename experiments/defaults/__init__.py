"""The search that chose the default prior."""
