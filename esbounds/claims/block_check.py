"""What `verify` checks of certificates from losses that were measured elsewhere."""

import math

from esbounds.bounds import grids
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.claims.blocks import BlockInputs, Claim, methods_for, monte_carlo_rule
from esbounds.claims.certificate import OUTWARD, Certificate, lacks_assumptions
from esbounds.claims.evidence import required
from esbounds.claims.results import LossCertification
from esbounds.documents import parse_record
from esbounds.targets import TargetRange

_SAME = ("id", "predictor", "weights_hash", "loss", "side", "status", "delta_spent")
_OF_THE_SAMPLE = ("n", "kl", "draws", "delta", "inputs")


def losses_fault(c: Certificate) -> str | None:
    try:
        inputs = parse_record(BlockInputs, c.inputs, "inputs")
        claim = Claim(c.n, required(c.kl, "kl"), required(c.draws, "draws"), inputs)
        return _declaration_fault(inputs) or _measurement_fault(claim) or _entry_fault(c, claim)
    except (ValueError, ArithmeticError) as error:
        return f"it cannot be recomputed: {error}"


def losses_contradiction(saved: LossCertification) -> str | None:
    """Among entries that each hold on their own."""
    first = saved[0]
    for key in _OF_THE_SAMPLE:
        if any(getattr(c, key) != getattr(first, key) for c in saved):
            return key
    is_whole = saved.losses.count == first.draws * first.inputs["block_size"]
    return None if is_whole else "the count of losses, which is draws times block_size"


def _declaration_fault(inputs: BlockInputs) -> str | None:
    of_a_moment = inputs.second_moment, inputs.sample_second_moment, inputs.clipped_at
    if any((value is None) == (inputs.loss_range is None) for value in of_a_moment):
        return "inputs must hold loss_range, or second_moment, sample_second_moment and clipped_at"
    if inputs.loss_range:
        TargetRange.checked(inputs.loss_range, "inputs.loss_range")
    elif inputs.clipped_at not in grids.WIDE_CLIPS:
        return "the clip is not in its grid"
    return None


def _measurement_fault(claim: Claim) -> str | None:
    n, _, draws, inputs = claim
    if n < FEWEST_EXAMPLES:
        return f"n is under {FEWEST_EXAMPLES}"
    if inputs.block_size > n or draws * inputs.block_size % n:
        return "draws blocks of block_size are not whole passes over the n examples"
    if inputs.monte_carlo != monte_carlo_rule(draws):
        return f"monte_carlo should be {monte_carlo_rule(draws)!r} for this many draws"
    losses, squares, top = inputs.block_losses, inputs.block_squares, inputs.clipped_at or 1.0
    ordered = [
        (losses.mean**2, losses.mean_square),
        (losses.mean_square, squares.mean),
        (squares.mean, top * losses.mean),
        (squares.mean, inputs.block_size * losses.mean_square),
        (squares.mean**2, squares.mean_square),
        (squares.mean_square, top**2 * losses.mean_square),
    ]
    if inputs.sample_second_moment is not None:
        ordered.append((squares.mean, inputs.sample_second_moment))
    if any(low > high * (1 + 1e-9) + 1e-290 for low, high in ordered):
        return "block_losses and block_squares cannot be moments of one loss"
    return None


def _entry_fault(c: Certificate, claim: Claim) -> str | None:
    known = {(m.name, m.form): m for m in methods_for(claim.inputs.second_moment)}
    if (c.method, c.form) not in known:
        return "no known method has this name and form, for what was declared"
    due = claim.certificate(known[c.method, c.form], c.delta, margin=0.0)
    for key in _SAME:
        if getattr(c, key) != getattr(due, key):
            return f"its {key} should be {getattr(due, key)!r}"
    if c.bound < due.bound:
        return f"the bound {c.bound} is under {due.bound}, which its inputs give"
    if c.bound >= claim.trivial_bound and not c.vacuous:
        return "the declaration alone gives it, and it is not marked vacuous"
    sizes = due.bound, due.empirical, *(claim.inputs.loss_range or ())
    rounding = 10 * OUTWARD * max(map(abs, sizes))
    for key in ("empirical", "monte_carlo_slack", "complexity"):
        if not math.isclose(getattr(c, key), getattr(due, key), abs_tol=rounding):
            return f"its {key} should be {getattr(due, key)}"
    return lacks_assumptions(c, due.assumptions)
