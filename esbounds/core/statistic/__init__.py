"""Theorem 1 for any statistic: its semi-empirical variance proxy, and its radius.

V = Σ_k E[(f(S) − f(S⁽ᵏ⁾))² | X_1, ..., X_k], where S⁽ᵏ⁾ has its k-th variable drawn again.
"""
