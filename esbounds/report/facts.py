"""The facts that head a result: its data, n, δ, KL, and what δ was shared among."""

from collections.abc import Iterable

from esbounds.claims.loss import REWARD
from esbounds.claims.results import Certification
from esbounds.report.entries import Entry
from esbounds.report.sources import Source


def facts_of(source: Source) -> list[str]:
    """Short phrases, such as `delta = 0.05`."""
    data = source.settings["data.source"]
    facts = [source.kind, f"data from {data or 'Python'}"]
    if (result := source.result) is not None:
        facts += [*_sample(result), f"delta = {_distinct(repr(c.delta) for c in result)}"]
        facts += [*_posterior(result), *_choices(result)]
    return list(filter(None, facts))


def _sample(result: Certification) -> list[str]:
    first = result[0]
    n = f"n = {_distinct(f'{c.n:,}' for c in result)}"
    n += " rows" if first.loss == REWARD else " examples"
    if result.run:
        return [f"certification {result.number}", f"{n} unseen by the prior"]
    if result.log:
        mean = Entry(first, "").nearest(result.log.mean_reward)
        return [n, f"the logger's mean reward {mean:f}"]
    if result.losses:
        return [f"{result.losses.count:,} losses", n]
    return [n]


def _posterior(result: Certification) -> list[str]:
    sampled = [c for c in result if c.draws and c.kl is not None]
    if not sampled:
        return []
    first = sampled[0]
    kl = f"KL = {first.kl:,.1f}" if (first.kl or 0) >= 1000 else f"KL = {first.kl:.4g}"
    if len({c.draws for c in sampled}) > 1:
        return [kl, *dict.fromkeys(f"{c.draws:,} weight draws for {c.method}" for c in sampled)]
    draws = f"{first.draws:,} independent weight draws" if first.draws != 1 else "1 weight draw"
    size = first.inputs.get("block_size", 1)
    facts = [kl, f"{draws} of {size:,} examples each" if size > 1 else draws]
    if any(c.inputs.get("monte_carlo") == "quadrature" for c in result):
        facts.append("none for the error rate, which is integrated")
    return facts


def _choices(result: Certification) -> list[str]:
    facts, first = [], result[0].inputs
    if chosen := next((c.inputs for c in result if "prior_scale" in c.inputs), None):
        facts.append(f"prior scale {chosen['prior_scale']:g} of {len(chosen['prior_scale_grid'])}")
    if (tried := first["priors_tried"]) > 1:
        what = "models tried" if result[0].predictor == "deterministic" else "priors tried"
        what = "policies share delta" if result.log else what
        facts.append(f"{tried} {what}")
    return facts


def _distinct(values: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(values))
