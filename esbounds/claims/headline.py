"""Which certificates a result leads with. The choice reads their names, and never their bounds."""

from collections.abc import Sequence

from esbounds.claims.certificate import Certificate


def headline_of(certificates: Sequence[Certificate]) -> list[str]:
    """Their ids."""
    return [c.id for c in certificates if c.status != "estimate"][:1]
