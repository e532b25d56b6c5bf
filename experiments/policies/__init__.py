"""How tight are the bounds on a policy's value?"""
