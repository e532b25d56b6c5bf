"""Which objective gives the best certificate?"""
