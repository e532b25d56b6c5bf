"""`check-device`: whether this device computes what a float64 reference does."""
