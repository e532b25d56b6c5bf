"""One command that measures a new device."""
