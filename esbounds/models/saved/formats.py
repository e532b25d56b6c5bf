"""How each library names a Gaussian's arrays, and what it stores in place of the scale."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from esbounds.errors import InputError

PRIOR = "prior-"
# From what is stored to the standard deviation.
TO_SCALE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "scale": lambda scale: scale,
    "softplus": lambda rho: np.logaddexp(rho, 0),
    "log-scale": np.exp,
    "variance": np.sqrt,
    "log-variance": lambda log: np.exp(log / 2),
    "precision": lambda precision: precision**-0.5,
}
FORMATS = {
    "gaussian": "mean=mean.*,scale=scale.*",
    "bayesian-torch": "mean=*.mu_*,softplus=*.rho_*",
    "blackjax": "mean=mu.*,log-scale=rho.*",
    "numpyro": "mean=*_auto_loc,scale=*_auto_scale",
    "pacbb": "mean=*._*_dist.mu,softplus=*._*_dist.rho,"
    "prior-mean=*._prior_*_dist.mu,prior-softplus=*._prior_*_dist.rho",
    "pbb": "mean=*.mu,softplus=*.rho,prior-mean=*_prior.mu,prior-softplus=*_prior.rho",
    "posteriors": "mean=params.*,log-scale=log_sd_diag.*",
}
# A star takes its dot or underscore with it, so that it can stand for nothing at a name's end.
_STARS = {"*.": r"(?:(.+)\.)?", "*_": "(?:(.+)_)?", ".*": r"(?:\.(.+))?", "*": "(.+?)"}
OWN_PATTERNS = (
    f"patterns such as 'mean=*_mu,softplus=*_rho', whose second key is one of {', '.join(TO_SCALE)}"
)


class Format(NamedTuple):
    """A pattern of names for each role: `mean` and a key of `TO_SCALE`, and any for a prior.

    `added` names an array to add to each precision, as in `precision=H+prior_precision`.
    """

    name: str
    patterns: dict[str, str]
    added: str

    @classmethod
    def parse(cls, text: Any) -> "Format":
        """The format of this name, or of these patterns."""
        written = FORMATS.get(text, text) if isinstance(text, str) else ""
        pairs = [[side.strip() for side in part.partition("=")[::2]] for part in written.split(",")]
        roles = sorted(role for role, _ in pairs)
        own = [["mean", kind] for kind in TO_SCALE]
        priors = [[], *([PRIOR + role for role in pair] for pair in own)]
        if not any(roles == sorted(a + b) for a in own for b in priors):
            raise InputError(
                f"the format must be one of {', '.join(FORMATS)}, or {OWN_PATTERNS}; not {text!r}"
            )
        patterns, added = dict(pairs), ""
        if "precision" in patterns:
            patterns["precision"], added = map(str.strip, patterns["precision"].partition("+")[::2])
        if len({*patterns.values()} - {""}) < len(pairs):
            raise InputError(f"each key of the format {text!r} needs a pattern of its own")
        return cls(text, patterns, added)

    def role_of(self, stored: str) -> tuple[str, str] | None:
        """An array's role and its weight's name: what the stars stand for, joined by dots.

        Of two patterns that match, the one that spells out more has it.
        """
        by_length = sorted(self.patterns.items(), key=lambda item: -len(item[1].replace("*", "")))
        for role, pattern in by_length:
            if found := re.fullmatch(_expression(pattern), stored):
                return role, ".".join(filter(None, found.groups()))
        return None

    def fits(self, names: Iterable[str]) -> bool:
        """Whether these names hold a mean and a scale of one weight."""
        found = {match for match in map(self.role_of, names) if match}
        return any(role in TO_SCALE and ("mean", weight) in found for role, weight in found)


def _expression(pattern: str) -> str:
    pieces = re.split(r"(^\*[._]|\.\*$|\*)", pattern)
    parts = [_STARS.get(piece) or re.escape(piece) for piece in pieces]
    # A later star stays within one part of the name, so a layer may be called rho_net.
    return "".join(parts[:2] + ["([^.]+)" if part == _STARS["*"] else part for part in parts[2:]])
