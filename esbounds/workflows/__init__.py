"""The calls that join the parts: certifying, exporting and sweeping."""
