"""Claims about a policy's value."""
