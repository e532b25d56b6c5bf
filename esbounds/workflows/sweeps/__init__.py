"""A grid of settings and seeds, trained and certified so that its winner is a certificate."""
