"""Certificates for what was trained elsewhere: its losses, a linear model or a finite class."""
