"""What was measured and declared, the certificates that follow from it, and their check."""
