"""Networks, as functions of a parameter tree."""
