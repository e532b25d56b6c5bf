"""The one table for a paper: a row for each setting, and a column for each bound."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple, TypeVar

from esbounds.certificates import remarks
from esbounds.certificates.entries import SELECTION, Entry
from esbounds.certificates.loss import REWARD
from esbounds.certificates.results import Certification
from esbounds.common.text import places_for, rounded_up
from esbounds.report.document.groups import mean, setting_text, spread
from esbounds.report.outline import Outline, warnings_of
from esbounds.report.sources import Source
from esbounds.report.tables import Line, PrintedTable

MARKS = {"conditional": "†", "vacuous": "‡"}
_SEEDS = ("train.seed", "data.split_seed", "certify.seed")
_METHODS = {  # in the order of their columns
    "efron-stein": "Efron-Stein",
    "theorem-5": "Efron-Stein",
    "efron-stein-declared-moment": "Efron-Stein",
    "pac-bayes-kl": "PAC-Bayes-kl",
}
_FORMS = ("sharp", "tight", None, "printed")  # in order of preference
_FINGERPRINT_DIGITS = 8
_Item = TypeVar("_Item")


class Column(NamedTuple):
    """A bound, or a measurement that goes beside the bounds."""

    id: str
    loss: str  # the heading over its neighbours too
    name: str
    detail: str = ""
    is_bound: bool = True

    @property
    def label(self) -> str:
        return f"{self.name} ({self.detail})" if self.detail else self.name

    @property
    def title(self) -> str:
        return f"{self.loss}: {self.label}"


class OverSeeds(NamedTuple):
    """One cell: a value in each seed, with their rounded mean and standard deviation."""

    values: list[float]
    mean: Decimal | None
    sd: Decimal | None
    marks: Sequence[str] = ()  # those that any of the seeds has

    @property
    def symbols(self) -> str:
        return "".join(MARKS[mark] for mark in self.marks)

    @property
    def text(self) -> str:
        return f"{self.mean:f}{'' if self.sd is None else f' ± {self.sd:f}'}{self.symbols}"


class Row(NamedTuple):
    """One setting, whose runs differ only in their seeds."""

    labels: dict[str, str]  # what tells it from the other rows
    facts: dict[str, str]  # δ, n and the number of seeds
    runs: list[Outline]
    cells: dict[Column, OverSeeds]

    @property
    def name(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.labels.items())

    def text(self, column: Column) -> str:
        return self.cells[column].text if column in self.cells else ""


class Comparison(NamedTuple):
    """What is said of several runs. Each format only draws it, and escapes every string."""

    rows: list[Row]
    columns: list[Column]
    caption: str
    notes: list[str]

    @property
    def by_loss(self) -> dict[str, list[Column]]:
        losses = dict.fromkeys(column.loss for column in self.columns)
        return {loss: [c for c in self.columns if c.loss == loss] for loss in losses}

    @property
    def table(self) -> PrintedTable:
        lines: list[Line] = [
            {**row.labels, **{c.title: row.text(c) for c in self.columns}} for row in self.rows
        ]
        return PrintedTable(self.caption, lines, self.notes)


def compared(outlines: list[Outline], keys: Sequence[str] = ()) -> Comparison:
    """The table of the runs that have a bound. The settings in `keys` always label its rows."""
    runs = [outline for outline in outlines if outline.headline]
    bounds = _bounds(runs)
    groups = _by_setting(runs, keys)
    facts = [_facts(own) for own in groups]
    labels, unshown = _labels(groups, facts, keys)
    rows = [
        Row(label, stated, own, _cells(own, bounds))
        for label, stated, own in zip(labels, facts, groups, strict=True)
    ]
    filled = {column for row in rows for column in row.cells}
    columns = [column for column in _in_order(bounds.values()) if column in filled]
    shown = {run.name: [e for e in run.entries if e.certificate.id in bounds] for run in runs}
    notes = _notes(outlines, rows, shown)
    if unshown:
        notes.append(f"The rows also differ in {', '.join(unshown)}.")
    return Comparison(rows, columns, _caption(rows, _flat(shown.values())), notes)


def _bounds(runs: list[Outline]) -> dict[str, Column]:
    """By id, each method's bound on what a headline is about. No value affects the choice."""
    subjects = {_subject(entry) for run in runs for entry in run.headline}
    chosen: dict[str, Entry] = {}
    for run in runs:
        by_method: dict[tuple[str, str, str], Entry] = {}
        for entry in sorted(run.entries, key=_preference):
            c = entry.certificate
            if (
                _subject(entry) in subjects
                and c.status != "estimate"
                and entry.section != SELECTION
            ):
                by_method.setdefault((c.loss, entry.whose, c.method), entry)
        preferred = by_method.values()
        chosen |= {e.certificate.id: e for e in run.entries if e in preferred or run.leads_with(e)}
    columns = {name: _column(entry) for name, entry in chosen.items()}
    # Where two bounds would have one heading, each keeps its full name.
    titles = Counter(column.title for column in columns.values())
    return {
        name: column._replace(detail=chosen[name].label) if titles[column.title] > 1 else column
        for name, column in columns.items()
    }


def _subject(entry: Entry) -> tuple[str, str, str]:
    c = entry.certificate
    # A learnt policy leads with its prior, and its posterior's bounds belong beside that.
    return c.loss, c.side, "" if c.loss == REWARD else c.predictor


def _preference(entry: Entry) -> tuple[bool, int]:
    return entry.end is not None, _FORMS.index(entry.certificate.form)


def _column(entry: Entry) -> Column:
    c = entry.certificate
    loss = entry.section if entry.whose == "stochastic" else f"{entry.section}, {entry.whose}"
    return Column(c.id, loss, _METHODS.get(c.method, entry.method), c.form or "")


def _in_order(bounds: Iterable[Column]) -> list[Column]:
    """Under each loss: Efron-Stein, PAC-Bayes-kl, the other bounds, and then the measurements."""
    bounds, first = list(bounds), list(_METHODS.values())
    columns: list[Column] = []
    for loss in dict.fromkeys(column.loss for column in bounds):
        own = (column for column in bounds if column.loss == loss)
        columns += sorted(own, key=lambda c: first.index(c.name) if c.name in first else len(first))
        columns += [_measurement(loss, name) for name in ("tolerance", "test")]
    return columns


def _measurement(loss: str, name: str) -> Column:
    return Column(f"{loss}: {name}", loss, name, is_bound=False)


def _cells(runs: list[Outline], bounds: dict[str, Column]) -> dict[Column, OverSeeds]:
    """The cells that every seed has, so that all of a row's means are over the same runs."""
    cells = {}
    for name, column in bounds.items():
        entries = [e for run in runs for e in run.entries if e.certificate.id == name]
        if len(entries) < len(runs):
            continue
        first, values = entries[0], [entry.certificate.bound for entry in entries]
        marks = [mark for mark in MARKS if any(mark in entry.marks for entry in entries)]
        middle = first.outward(mean(values) or 0.0)
        cells[column] = OverSeeds(values, middle, first.nearest(spread(values)), marks)
        if len(errors := _known(entry.test_error for entry in entries)) == len(runs):
            rounded = first.nearest(mean(errors)), first.nearest(spread(errors))
            cells[_measurement(column.loss, "test")] = OverSeeds(errors, *rounded)
        if widths := _known(entry.certificate.inputs.get("tolerance") for entry in entries):
            cells[_measurement(column.loss, "tolerance")] = _tolerances(widths)
    return cells


def _tolerances(widths: list[float]) -> OverSeeds:
    """They are rounded up, since a bound also holds for a wider one."""
    places, sd = places_for(widths[0]), spread(widths)
    rounded = None if sd is None else Decimal(f"{sd:.{places}f}")
    return OverSeeds(widths, rounded_up(mean(widths) or 0.0, places), rounded)


def _settings(run: Outline) -> dict[str, str]:
    """Its settings, with those that it was in fact certified with."""
    first = run.headline[0].certificate
    settings = run.source.settings | {
        "certify.delta": first.delta,
        "certify.draws": first.draws,
        "prior.priors_tried": first.inputs["priors_tried"],
    }
    for entry in run.entries:  # A longer grid was placed by each seed's own prior.
        if len(given := entry.certificate.inputs.get("tolerance_grid", ())) == 1:
            settings["certify.tolerance_grid"] = given
    return {key: setting_text(value) for key, value in settings.items()}


def _by_setting(runs: list[Outline], keys: Sequence[str]) -> list[list[Outline]]:
    """The runs in groups that agree on everything but their seeds."""
    alike: dict[object, list[Outline]] = {}
    for run in runs:
        settings = {k: v for k, v in _settings(run).items() if k in keys or k not in _SEEDS}
        identity = (
            frozenset(settings.items()),
            tuple(_facts([run]).values()),
            tuple(entry.certificate.id for entry in run.headline),
            tuple(run.headline_conditions),
            run.source.code,
            None if _has_settings(run) else run.name,
        )
        alike.setdefault(identity, []).append(run)
    groups = []
    for own in alike.values():
        # Two runs with the same seeds are copies, or differ in something that is not recorded.
        seeds = {tuple(run.source.settings.get(key) for key in _SEEDS[:2]) for run in own}
        groups += [own] if len(seeds) == len(own) else [[run] for run in own]
    return groups


def _has_settings(run: Outline) -> bool:
    """A file of certificates, or an imported run, does not say how it was trained."""
    return "train.seed" in run.source.settings


def _facts(runs: list[Outline]) -> dict[str, str]:
    subjects = {_subject(entry) for entry in runs[0].headline}
    own = [entry.certificate for entry in runs[0].entries if _subject(entry) in subjects]
    return {
        "δ": " or ".join(dict.fromkeys(repr(c.delta) for c in own)),
        "n": " or ".join(dict.fromkeys(str(c.n) for c in own)),
        "seeds": str(len(runs)),
    }


def _labels(
    groups: list[list[Outline]], facts: list[dict[str, str]], keys: Sequence[str]
) -> tuple[list[dict[str, str]], list[str]]:
    """As few settings as tell the rows apart, and the names of the others that differ."""
    values = [
        _settings(runs[0]) | stated | {"runs": _names(runs)}
        for runs, stated in zip(groups, facts, strict=True)
    ]

    def count(*names: str) -> int:
        return len({tuple(own.get(name) for name in names) for own in values})

    chosen = [key for key in keys if key != "certify.delta"]  # δ stands for that
    if not all(_has_settings(runs[0]) for runs in groups):
        chosen.insert(0, "runs")
    unshown, passed_over = [], {*chosen, *facts[0], *_SEEDS, "certify.delta", "runs"}
    for key in dict.fromkeys(_flat(values)):
        if key in passed_over:
            continue
        if count("δ", *chosen, key) > count("δ", *chosen):
            chosen.append(key)
        elif len({own[key] for own in values if key in own}) > 1:
            unshown.append(key)
    if count("δ", *chosen) < len(groups):
        chosen.insert(0, "runs")
    chosen += [key for key in facts[0] if count(key) > 1]
    return [{key: _label(key, own.get(key, "")) for key in chosen} for own in values], unshown


def _names(runs: Iterable[Outline]) -> str:
    return ", ".join(run.name for run in runs)


def _label(key: str, value: str) -> str:
    return value[:_FINGERPRINT_DIGITS] if key == "data.fingerprint" else value


def _caption(rows: list[Row], entries: list[Entry]) -> str:
    settings = [_settings(row.runs[0]) | row.facts for row in rows]
    shared = {k: v for k, v in settings[0].items() if all(own.get(k) == v for own in settings)}
    is_of_risk = {entry.certificate.side == "upper" for entry in entries}
    kinds = {
        True: "upper bounds on the expected loss",
        False: "lower bounds on the expected reward",
    }
    what = " and ".join(kind for side, kind in kinds.items() if side in is_of_risk).capitalize()
    if {entry.whose for entry in entries} == {"stochastic"}:
        what += " of the stochastic network"
    if (data := shared.get("data.source", "null")) != "null":
        what += f" on {data}"
    if stated := [f"{key} = {shared[key]}" for key in ("δ", "n") if key in shared]:
        what += f", with {' and '.join(stated)}"
    sentences = [f"{what}."]
    if shared.get("seeds") != "1":
        seeds = f"{shared['seeds']} seeds" if "seeds" in shared else "seeds"
        sentences.append(
            f"Each entry is the mean ± standard deviation over {seeds}. A mean over seeds is not "
            "itself a certificate."
        )
    sentences.append(
        "Each run's bound holds on its own with probability at least 1 − δ, and is rounded outward."
    )
    if (tried := shared.get("prior.priors_tried", "1")) != "1":
        which = "priors" if all(_has_settings(row.runs[0]) for row in rows) else "candidates"
        sentences.append(f"Each bound accounts for a choice among {int(tried):,} {which}.")
        if which == "priors" and shared.get("seeds") != "1":
            sentences.append("Each seed makes another prior.")
    return " ".join(sentences)


def _notes(outlines: list[Outline], rows: list[Row], shown: dict[str, list[Entry]]) -> list[str]:
    """What a reader needs besides the caption. No format leaves these out."""
    runs, entries = _flat(row.runs for row in rows), _flat(shown.values())
    cells = [cell for row in rows for cell in row.cells.items()]
    marks = {mark for _, cell in cells for mark in cell.marks}
    notes = []
    if any(column.name == "test" and not column.is_bound for column, _ in cells):
        notes.append("The test error is only a measurement, so it guarantees nothing.")
    terms = remarks.glossary(entries)
    others = {entry.certificate.predictor for entry in entries} - {"stochastic"}
    notes += [sentence for term, sentence in terms.items() if term in others]
    if "vacuous" in marks:
        notes.append("‡ Vacuous in at least one run: no better than a bound that needs no data.")
    if "conditional" in marks:
        notes.append("† Conditional: the bound holds only if what is declared below is true.")
    notes += _of_runs(runs, lambda run: remarks.conditions_of(shown[run.name]))
    notes += _of_runs(runs, lambda run: _flat(map(remarks.scope_of, shown[run.name])))
    notes += _of_runs(runs, _warnings)
    if left_out := _names(outline for outline in outlines if not outline.headline):
        notes.append(f"These runs have no certificate, and are left out: {left_out}.")
    notes += _flat(_of_a_winner(run.source) for run in outlines)
    return list(dict.fromkeys(notes))


def _of_runs(runs: list[Outline], said_of: Callable[[Outline], list[str]]) -> list[str]:
    """Each sentence once, with the runs that it is about unless those are all."""
    names: dict[str, list[str]] = {}
    for run in runs:
        for sentence in dict.fromkeys(said_of(run)):
            names.setdefault(sentence, []).append(run.name)
    return [
        sentence if len(own) == len(runs) else f"Of {', '.join(own)}: {sentence}"
        for sentence, own in names.items()
    ]


def _warnings(run: Outline) -> list[str]:
    source = run.source
    # A sweep certifies its winner a second time, and that is not a second try.
    is_renewed = source.winner == source.result and source.certifications == 2
    return warnings_of(replace(source, certifications=1) if is_renewed else source)


def _of_a_winner(source: Source) -> list[str]:
    if (result := source.winner) is None:
        return []
    if source.result and _tries_paid(source.result) != _tries_paid(result):
        return [
            f"Run {source.name} won the sweep, but it has since declared more tries, so the "
            "certificates in winner.json no longer hold. Run the sweep again to renew them."
        ]
    won = Entry(result[result.headline[0]], "")
    return [
        f"The sweep's winner is run {source.name}. Its own bound holds although it was picked as "
        f"the best. {remarks.guarantees([won])[0]}",
        *remarks.conditions_of([won]),
    ]


def _tries_paid(result: Certification) -> tuple[object, ...]:
    inputs = result[0].inputs
    return inputs["priors_tried"], bool(inputs.get("adaptive_search")), result.posteriors_tried


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _flat(lists: Iterable[Iterable[_Item]]) -> list[_Item]:
    return [item for own in lists for item in own]
