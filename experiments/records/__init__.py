"""How low can a bound on the error rate go?"""
