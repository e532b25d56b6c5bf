"""A `Log` of actions and rewards, and its readers."""
