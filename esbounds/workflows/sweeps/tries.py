"""Which rows share a prior, and how many tries each of their certificates pays for.

A PAC-Bayes event holds for all posteriors at once, but for one prior and one choice of the bound's
own parameters. So δ is divided by the number of those pairs in the list.
"""

from collections.abc import Mapping, Sequence

from esbounds.common.config import Config, flat
from esbounds.common.config.values import MOST_TRIES, SMOOTHED_CROSS_ENTROPY
from esbounds.errors import InputError
from esbounds.training.tries import COUNTS, prior_settings

_PRIORS, _SEARCH, _POSTERIORS = COUNTS

Tries = dict[str, int | bool]  # by the keys of `COUNTS`


def bound_identity(config: Config) -> tuple[str, str, bool]:
    """What the rows whose headlines rest on one PAC-Bayes event have in common."""
    leads_with_smoothed = config.train.loss == SMOOTHED_CROSS_ENTROPY
    return prior_settings(config), config.certify.model_dump_json(), leads_with_smoothed


def tries_in(config: Config) -> Tries:
    settings = flat(config.model_dump())
    return {key: settings[key] for key in COUNTS}


def larger(first: Mapping[str, int], second: Mapping[str, int]) -> Tries:
    return {key: max(first[key], second[key]) for key in COUNTS}


def tries_owed(configs: Sequence[Config], declared: Tries, *, was_extended: bool) -> Tries:
    """What each row pays for. The counts multiply: any earlier try could have been swept so."""
    priors = declared[_PRIORS] * len(set(map(bound_identity, configs)))
    posteriors = declared[_POSTERIORS] * len(configs)
    if (most := max(priors, posteriors)) > MOST_TRIES:
        raise InputError(
            f"with the tries that the config or its feature map declares, the sweep would pay for "
            f"{most:.0e}, and the most is {MOST_TRIES:.0e}; sweep only the posterior's settings"
        )
    return {
        _PRIORS: max(priors, 2) if was_extended else priors,  # a search reaches two at least
        _SEARCH: bool(declared[_SEARCH] or was_extended),
        _POSTERIORS: posteriors,
    }
