"""A log in Vowpal Wabbit's text, for `--cb`, `--cb --eval` or `--cb_adf`."""

import functools
from pathlib import Path

import numpy as np

from esbounds.data.faults import Faults
from esbounds.data.logs.columns import Origin
from esbounds.data.logs.roles import Fields, Request, Role
from esbounds.data.logs.vw_rounds import (
    Line,
    Round,
    contexts_of,
    is_multiline,
    read_lines,
    rounds_of,
)

_REORDERED = (
    "has the label on the {} line of every round, which its probabilities rule out: the lines "
    "were put in order after the action was drawn, so a line's place names no action. Write them "
    "in an order that does not depend on it"
)

_FALSE_ALARM = 1e-6


def read_vw(path: Path, origin: Origin, request: Request) -> tuple[Fields, Origin]:
    lines = read_lines(path)
    multiline = is_multiline(lines)
    rounds = rounds_of(path, lines, multiline=multiline)
    labelled = _labelled_lines(path, rounds)
    action, cost, propensity = zip(*(line.logged[0] for line in labelled), strict=True)
    fields: Fields = {
        Role("action"): list(action),
        Role("cost"): np.array(cost),
        Role("propensity"): np.array(propensity),
        Role("context"): functools.partial(contexts_of, rounds, request.buckets),
    }
    origin = origin._replace(
        place=lambda k: f"line {labelled[k].number}",
        form="cb_adf" if multiline else "cb",
    )
    if multiline:
        return _with_places(fields, origin, rounds, labelled)
    return _with_eval_target(fields, origin._replace(first_action=1), lines, request)


def _with_places(
    fields: Fields, origin: Origin, rounds: list[Round], labelled: list[Line]
) -> tuple[Fields, Origin]:
    """As in Vowpal Wabbit, an action is its line's place, whatever number the label has."""
    places = np.array([r.actions.index(line) for r, line in zip(rounds, labelled, strict=True)])
    offered = np.array([len(each.actions) for each in rounds])
    # The product of a fixed policy's weights has a mean of at most 1, so it is rarely large.
    is_unlikely = np.prod(np.clip(fields[Role("propensity")], 0, 1)) < _FALSE_ALARM
    for end, place in (("first", 0), ("last", offered - 1)):
        if is_unlikely and (places == place).all():
            del fields[Role("action")]
            return fields, origin._replace(absent={"action": _REORDERED.format(end)})
    return fields | {Role("action"): places}, origin._replace(offered=offered)


def _with_eval_target(
    fields: Fields, origin: Origin, lines: list[Line], request: Request
) -> tuple[Fields, Origin]:
    if request.targets:  # Then the leading numbers may only list the available actions.
        return fields, origin
    if why_not := _why_no_eval_form(lines):
        return fields, origin._replace(absent={"target": why_not})
    return fields | {Role("target_action"): [line.label[0].action for line in lines]}, origin


def _labelled_lines(path: Path, rounds: list[Round]) -> list[Line]:
    """Each round's line that holds the logged action."""
    labelled, faults = [], Faults()
    for each in rounds:
        labelled += (found := [line for line in each.lines for _ in line.logged])
        if not found:
            faults.append(
                f"{path}, line {each.lines[0].number}: this round has no action:cost:probability; "
                "give every round one, since leaving rounds out can void a bound"
            )
        elif len(found) > 1:
            cure = "end each round with a blank line"
            if found[0] is found[1]:
                cure = "write the others as action:cost"
            faults.append(
                f"{path}, line {found[1].number}: a round has one action:cost:probability, for "
                f"the action that was taken, and this is its second; {cure}"
            )
    faults.raise_any()
    return labelled


def _why_no_eval_form(lines: list[Line]) -> str | None:
    """Why the lines do not each start with a target's action. Bare actions can also be a list."""
    for line in lines:
        first, *rest = line.label
        is_action = first.cost is None and 1 <= first.action < 2**63
        if not is_action or any(entry.cost is None for entry in rest):
            return (
                f"is not in the --eval form, since line {line.number} does not have one bare "
                "action from 1, before its costs"
            )
    if all(line.label[0].action != line.logged[0].action for line in lines):
        return "never starts a line with the logged action, so it seems to list the other actions"
    return None
