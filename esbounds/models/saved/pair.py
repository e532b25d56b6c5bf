"""The posterior and the prior to import, from files, from trees or from a grid of scales."""

import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from esbounds.core.gaussian import (
    FIXED,
    Gaussian,
    check_factorized,
    checked_gaussian,
    is_float,
    name_of,
)
from esbounds.data.tables.table import listed
from esbounds.errors import InputError
from esbounds.models.own.given import OwnModel
from esbounds.models.saved.contents import Contents, NamedGaussian, matching, read_contents
from esbounds.models.saved.trees import arrangement_for

_log = logging.getLogger(__name__)


class Sources(NamedTuple):
    """The arguments of `import_posterior` that say what the two Gaussians are."""

    posterior: Any
    prior: Any
    centred_scale: float | None
    format: str | None
    fixed: Sequence[str]
    leave_out: Sequence[str]

    def gaussians(self, model: OwnModel, input_shape: tuple[int, ...]) -> tuple[Any, Any]:
        """The posterior and the prior, over the tree that the model takes."""
        if self.centred_scale and self.prior is not None:
            raise InputError("give a prior (--prior) or prior_scales (--prior-scales), not both")
        if _is_path(self.posterior):
            return self._from_files(model, input_shape)
        if _is_path(self.prior) or self.format or self.leave_out:
            raise InputError("a prior's file, format and leave_out go with a posterior's file")
        if self.centred_scale:
            return self.posterior, self._centred(checked_gaussian(self.posterior, "the posterior"))
        self._refuse_fixed()
        return self.posterior, self.prior

    def _from_files(self, model: OwnModel, input_shape: tuple[int, ...]) -> tuple[Any, Any]:
        file = str(self.posterior)
        saved = read_contents(file, self.format, self.leave_out)
        if not saved.gaussian.scales:
            raise InputError(f"{file} holds a prior, and no posterior")
        if idle := [p for p in self.leave_out if not matching([p], saved.left_out)]:
            raise InputError(f"{file} has no array {idle[0]!r} to leave out")
        layout = arrangement_for(model, saved.gaussian.means, input_shape, file)
        posterior = checked_gaussian(layout.gaussian(saved.gaussian), "the posterior")
        if self.centred_scale:
            return posterior, self._centred(posterior)
        if not (self.prior is None or _is_path(self.prior)):
            self._refuse_fixed()
            return posterior, self.prior
        unread = saved.gaussian.means.keys() - layout.names
        named, prior = saved.gaussian.without(unread), self._saved_prior(saved, unread)
        _check_same_arrays(named, file, prior, str(self.prior or file))
        return posterior, layout.gaussian(prior)

    def _saved_prior(self, saved: Contents, unread: set[str]) -> NamedGaussian:
        other = read_contents(self.prior, self.format, self.leave_out) if self.prior else saved
        if not other.gaussian.equals(saved.gaussian):
            self._refuse_fixed()
            own = other.gaussian
            prior = own if own.scales else other.prior._replace(means=own.means | other.prior.means)
            prior = prior.without(unread)
            if unpaid := [name for name in prior.means if not np.all(prior.scales.get(name, 0))]:
                _log.warning(
                    "no KL covers %s, with no scale or a scale of 0 in the prior. Those values "
                    "must be from before any training on these examples",
                    listed(unpaid),
                )
            return prior
        if not other.prior.means:
            cause = (
                f"{self.prior} holds the posterior itself" if self.prior else "there is no prior"
            )
            raise InputError(
                f"{cause}. Give the file of one that was fixed before training (--prior), or the "
                "scales of centred ones (--prior-scales)"
            )
        # A plain array is saved once, so nothing shows that training left it alone.
        means = saved.gaussian.without([*unread, *saved.gaussian.scales]).means
        self._check_declared(sorted(means.keys() - other.prior.means))
        return other.prior._replace(means=means | other.prior.means)

    def _centred(self, posterior: Gaussian) -> Gaussian:
        """N(0, scale²), but for the arrays that have no scale. Those keep their values."""
        check_factorized(posterior, "an imported posterior")
        paths, scales = zip(*jax.tree.leaves_with_path(posterior.scale), strict=True)
        are_arrays = (hasattr(m, "shape") or is_float(m) for m in jax.tree.leaves(posterior.mean))
        found = zip(paths, scales, are_arrays, strict=True)
        self._check_declared([name_of(p) for p, s, is_array in found if is_array and not np.any(s)])
        return Gaussian(
            jax.tree.map(lambda m, s: np.zeros(np.shape(m)) if np.any(s) else m, *posterior),
            jax.tree.map(lambda s: self.centred_scale if np.any(s) else FIXED, posterior.scale),
        )

    def _check_declared(self, unscaled: list[str]) -> None:
        """Refuses arrays outside the KL that `fixed` does not name."""
        for pattern in self.fixed:
            if not matching([pattern, f"params.{pattern}"], unscaled):
                raise InputError(f"fixed names {pattern!r}, but no such array lacks a scale")
        declared = matching([*self.fixed, *(f"params.{p}" for p in self.fixed)], unscaled)
        if unpaid := [name for name in unscaled if name not in declared]:
            raise InputError(
                f"no KL covers {listed(unpaid)}, with no scale or a scale of 0, so that is part of "
                "the prior. If it was fixed without these examples, say so with --fixed NAMES (in "
                "Python, fixed=). If training moved it, as it does a batch norm's arrays, this "
                "posterior cannot be certified on these examples"
            )

    def _refuse_fixed(self) -> None:
        if self.fixed:
            raise InputError("a prior that is given apart holds the fixed arrays; leave fixed out")


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _check_same_arrays(
    posterior: NamedGaussian, file: str, prior: NamedGaussian, priors_file: str
) -> None:
    if missing := sorted(posterior.means.keys() - prior.means):
        raise InputError(f"the prior in {priors_file} lacks {listed(missing)}, which {file} has")
    if extra := sorted(prior.means.keys() - posterior.means):
        raise InputError(f"the prior in {priors_file} has {listed(extra)}, which {file} lacks")
