"""The manual's tables, written from the stored results."""
