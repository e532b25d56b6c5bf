"""What the user reads. `outline` decides what is said of a result; the formats only draw it."""
