"""From a row to its `Certificate`."""

from esbounds.claims.certificate import OUTWARD, OWN_CODE, Certificate, book, search_declaration
from esbounds.claims.evidence import CommonInputs
from esbounds.claims.rows import Row

_DECLARED_PRIORS = {
    "unseen": "Declared: the weights that were given for the prior, with its batch statistics "
    "and any arrays in its code, were made and chosen without the certification examples.",
    "initial": "Declared: the weights that were given for the prior are training's initial ones, "
    "drawn without the certification examples and not chosen among several.",
}


def certificate_from(row: Row, delta: float) -> Certificate:
    evidence, spent = row.evidence, book(delta, row.shares)
    result = row.evaluate(spent)
    if row.side == "upper":
        bound = row.capped(result.bound * (1 + OUTWARD))
    else:  # a difference, so its rounding error is relative to the mean
        bound = max(0.0, result.bound - evidence.empirical * OUTWARD)
    inputs = evidence.inputs.model_copy(
        update={
            "lambda_grid": evidence.inputs.lambda_grid if row.uses_lambdas else None,
            "best_of": list(row.members) or None,
        }
    )
    return Certificate(
        id=row.id,
        method=row.method.name,
        form=row.method.form,
        predictor=evidence.predictor,
        weights_hash=evidence.weights_hash,
        loss=evidence.loss,
        bound=bound,
        side=row.side,
        status=row.status,
        vacuous=row.is_vacuous(bound),
        assumptions=assumptions(row),
        delta=delta,
        delta_spent=spent,
        n=evidence.n,
        kl=evidence.kl,
        draws=evidence.draws,
        empirical=evidence.empirical,
        monte_carlo_slack=result.sample_risk - evidence.empirical,
        complexity=bound - result.sample_risk,
        inputs=inputs.model_dump(exclude_none=True),
    )


def standing_assumptions(inputs: CommonInputs) -> list[str]:
    labels = f", whose labels are 0 to {inputs.classes - 1}" if inputs.classes else ""
    if inputs.positive_classes:
        labels = f", whose labels are 1 for the classes {inputs.positive_classes} and 0 otherwise"
    return [
        f"The examples are independent draws from the distribution that the risk is about{labels}.",
        _choice_of_prior(inputs),
        *([_DECLARED_PRIORS[inputs.prior_declared]] if inputs.prior_declared else []),
        *([OWN_CODE] if inputs.own_model else []),
    ]


def _choice_of_prior(inputs: CommonInputs) -> str:
    if inputs.adaptive_search:
        return search_declaration(inputs.priors)
    which = f"is one of {inputs.priors} that were" if inputs.priors > 1 else "was"
    return f"The prior {which} fixed without the certification examples."


def assumptions(row: Row) -> list[str]:
    sentences = [*standing_assumptions(row.evidence.inputs), *declarations(row)]
    if row.method.is_estimate:
        sentences.append(
            "Sampled means stand in for true ones, the population's second moment among them, "
            "so this value guarantees nothing."
        )
    return sentences


def declarations(row: Row) -> list[str]:
    """What the user declared, which makes the row conditional."""
    loss, inputs = row.evidence.loss, row.evidence.inputs
    if inputs.second_moment is not None:
        return [
            f"Declared: the {loss} loss was fixed without the certification examples and is never "
            "negative, and its square has a mean of at most "
            f"{inputs.second_moment!r} over new examples and this posterior's weights."
        ]
    if inputs.loss_bound is not None:
        return [
            f"Declared: the {loss} loss, which is cut off at {inputs.loss_bound!r}, and that bound "
            "were fixed without the certification examples, and it is never negative."
        ]
    if inputs.target_range is not None:
        return [f"Declared: every target of that distribution lies in {inputs.target_range}."]
    return []
