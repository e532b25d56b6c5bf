"""Which runs have the same prior, and what a run owes for the priors that were certified before it.

A prior is known by what makes it, and not by its weights, since a GPU does not train to the same
bits twice.
"""

from typing import Any

from esbounds.common.config import Config, flat
from esbounds.common.config.values import MOST_TRIES
from esbounds.common.documents import hash_json
from esbounds.runs.certifications import tries_after
from esbounds.runs.folder import certification_files
from esbounds.runs.manifest import DataRecord, Manifest
from esbounds.runs.run import Run

COUNTS = ("prior.priors_tried", "prior.adaptive_search", "train.posteriors_tried")
# Any other key makes another prior, so that a new setting is safe until it is listed here.
_OF_THE_POSTERIOR = (
    "train.objective",
    "train.form",
    "train.posterior",
    "train.loss",
    "train.temperature",
    "train.epochs",
    "train.batch_size",
    "train.learning_rate",
    "train.kl_warmup",
    "train.sampling",
    "train.draws",
    "train.examples",
    "train.checkpoint_seconds",
    "head.objective",
    "head.epochs",
    "head.batch_size",
    "head.learning_rate",
)
# The arguments of `certify`. The table's other keys are grids, which are fixed with the prior.
_OF_MEASURING = {"delta", "draws", "seed", "block_size", "quadrature", "methods", "two_sided"}


def prior_settings(config: Config) -> str:
    """A hash of the settings that make the prior."""
    settings = flat(config.model_dump(mode="json", exclude={"certify": True, "data": {"test"}}))
    return hash_json({k: v for k, v in settings.items() if k not in (*_OF_THE_POSTERIOR, *COUNTS)})


def tries_carried(new: Manifest, old: Run) -> dict[str, Any]:
    """The changes to a new run's manifest that count the tries of a run which it replaces."""
    if not _are_same_examples(new.data, old.data_record):
        return {}
    own, owed = flat(new.config.model_dump()), tries_after(old)
    before, now = _identity(old.manifest), _identity(new)
    certified = {*old.manifest.priors_seen, *new.priors_seen}
    if _has_the_weights_of(new, old.manifest):
        before = now
    is_further_try = bool(certification_files(old.path)) and now not in {before, *certified}
    certified |= {before} if certification_files(old.path) else set()
    # A count that covers every prior so far is the user's word that they were on one list.
    if own["prior.priors_tried"] < (count := len(certified | {now})):
        count = max(count, owed["prior.priors_tried"] + is_further_try)
        owed |= {"prior.priors_tried": min(count, MOST_TRIES), "prior.adaptive_search": True}
    config = new.config.with_values({key: max(own[key], owed[key]) for key in COUNTS})
    return {"config": config, "priors_seen": tuple(sorted(certified))}


def _identity(run: Manifest) -> str:
    return hash_json(
        [run.data.fingerprint, prior_settings(run.config), run.prior_code, _grids(run)]
    )


def _has_the_weights_of(new: Manifest, old: Manifest) -> bool:
    """Whether the very prior is reused, or is drawn again with no training."""

    def parts(run: Manifest) -> list[object]:
        hashes = (run.components[name].sha256 for name in ("prior", "scaling"))
        prior = run.config.prior
        settings = run.config.model, prior.scale_grid, prior.scale_groups, _grids(run)
        return [*hashes, *settings, run.prior_code, run.data.fingerprint, run.split]

    return parts(new) == parts(old)


def _grids(run: Manifest) -> dict[str, object]:
    return run.config.certify.model_dump(mode="json", exclude=_OF_MEASURING)


def _are_same_examples(new: DataRecord, old: DataRecord) -> bool:
    """Other features or other labels change the fingerprint, and are still the same examples."""
    keys = ("fingerprint", "outcomes_hash", "source")
    is_same = any(getattr(new, key) and getattr(new, key) == getattr(old, key) for key in keys)
    return is_same and new.examples == old.examples
