"""The sentences that go with the numbers, in every format."""

from collections.abc import Iterable

from esbounds.claims.results import Certification, Evaluation
from esbounds.report.document.groups import Group
from esbounds.report.entries import SELECTION, Entry, entries_of
from esbounds.report.notes import omitted_rows
from esbounds.report.sources import Source

ON_ITS_OWN = (
    "Each certified or conditional row holds with probability 1 − δ on its own. The best of "
    "several rows, runs or certifications is not a certificate."
)
ROUNDING = "Bounds are rounded outward. A test error is measured, and not guaranteed."
OF_HEADLINES = "Each run's row is picked by its name, or by a selection that δ paid for."
OF_MEANS = (
    "A mean over runs is not a certificate, and nor is the least or the greatest. The spread (sd) "
    "is the sample standard deviation, and not a confidence interval."
)
OF_THE_LEDGER = (
    "A bound fails only if one of its events does, so their shares sum to at most δ. A share is "
    "divided again among the values of any grid, and among any priors, posteriors or policies "
    "tried."
)
MARKS = {
    "certified": "It rests only on the listed assumptions, such as independent examples.",
    "conditional": "It also rests on a declaration, which nothing here can confirm.",
    "estimate": "It guarantees nothing.",
    "vacuous": "It is no better than what holds with no data.",
}
PREDICTORS = {
    "stochastic": "the network with fresh weights from the posterior for each prediction, and not "
    "its mean weights. A row that names no predictor is about this one.",
    "prior": "fresh weights from the prior for each prediction.",
    "prior-mean": "the network at the prior's mean.",
    "margin-head": "the prior's mean hidden layers, with a last layer of its own.",
    "single-draw": "the network at this run's one draw from the posterior.",
    "majority-vote": "the plurality vote of the whole posterior.",
    "logger": "the policy that made the log.",
}


def provenance(source: Source) -> str:
    """Which certification is shown, and of how many."""
    saved, count = source.saved, source.certifications
    if isinstance(saved, Evaluation):
        return "A saved evaluation. No policy may have been fitted or tuned on its log."
    if saved is None:
        unfinished = source.training == "training"
        first = "Finish it with --resume, then run" if unfinished else "Run"
        return f"This run has no certification, so nothing is guaranteed. {first} esbounds certify."
    if count == 1:
        return "This run has been certified once."
    tries = "The best of several tries is not a certificate."
    if count is None:
        which = f"Certification {saved.number} of the run {saved.run.name}"
        return f"{which}, which may have more. {tries}"
    return f"This run has been certified {count} times, and this is the latest. {tries}"


def warnings_of(source: Source) -> list[str]:
    found = []
    if source.training == "diverged":
        found.append("Training diverged, so this is its last good checkpoint.")
    for inputs in (entry.certificate.inputs for entry in entries_of(source)):
        if (inputs.get("sample_second_moment") or 0) > (
            inputs.get("second_moment") or float("inf")
        ):
            return [*found, "The sample's own second moment is above the declared one."]
    return found


def about(source: Source) -> list[str]:
    return [provenance(source), *warnings_of(source)]


def omissions(source: Source) -> list[str]:
    return [omitted_rows(source.saved.omitted)] if source.saved and source.saved.omitted else []


def facts_of(source: Source) -> dict[str, str]:
    entries, saved = entries_of(source), source.saved
    own = [entry.certificate for entry in entries if entry.section != SELECTION]
    facts = {"kind": source.kind, "data": source.settings["data.source"] or "from Python"}
    if own:
        facts["n"] = _distinct(f"{c.n:,}" for c in own)
        facts["δ"] = _distinct(repr(c.delta) for c in own)
    if sampled := next((c for c in own if c.draws and c.kl is not None), None):
        facts["KL"] = f"{sampled.kl:,.1f}" if (sampled.kl or 0) >= 1000 else f"{sampled.kl:.4g}"
    if isinstance(saved, Certification) and saved.test_examples:
        facts["test examples"] = f"{saved.test_examples:,}"
    return facts


def facts_line(source: Source) -> str:
    return "; ".join(f"{key}: {value}" for key, value in facts_of(source).items()) + "."


def section_notes(source: Source, entries: list[Entry]) -> list[str]:
    return declarations_of(entries) + readings_of(source, entries)


def readings_of(source: Source, entries: list[Entry]) -> list[str]:
    notes = []
    if any(entry.is_interval for entry in entries):
        notes.append("The two ends of an interval hold together.")
    if any(entry.certificate.method == "best" for entry in entries):
        notes.append("The row named best shares δ among methods fixed beforehand, so it holds.")
    if entries[0].section == SELECTION and source.saved and (chosen := source.saved.selection):
        winner = "The policy" if chosen.winner == "policy" else f"The policy {chosen.winner}"
        verdict = "shown" if chosen.beats_logger else "not shown"
        notes.append(
            f"These two rows hold together. {winner} is {verdict} to beat the logger."
            if chosen.logger
            else "A logger that adapts has no one value to compare with."
        )
    return notes


def declarations_of(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(sentence for entry in entries for sentence in entry.declarations))


def marks_of(entries: Iterable[Entry]) -> dict[str, str]:
    present = {mark for entry in entries for mark in entry.marks}
    return {mark: meaning for mark, meaning in MARKS.items() if mark in present}


def predictors_of(entries: Iterable[Entry]) -> dict[str, str]:
    present = {entry.certificate.predictor for entry in entries}
    return {name: meaning for name, meaning in PREDICTORS.items() if name in present}


def assumptions_of(source: Source) -> list[str]:
    """Each once, with the rows that it belongs to if those are not all."""
    entries, sentences = entries_of(source), []
    for sentence in dict.fromkeys(s for entry in entries for s in entry.certificate.assumptions):
        own = [entry for entry in entries if sentence in entry.certificate.assumptions]
        sentences.append(sentence if own == entries else f"{sentence} ({_scope(own, entries)})")
    return sentences


def group_notes(group: Group) -> list[str]:
    """What keeps its mean from being one over seeds alone."""
    notes = []
    if group.differences:
        notes.append(f"The runs with {group.name} also differ in {', '.join(group.differences)}.")
    if group.has_copies:
        notes.append(f"Some runs with {group.name} have the same weights.")
    return notes + run_notes(group.sources)


def run_notes(sources: list[Source]) -> list[str]:
    """For where several runs are shown without their own sections."""
    notes = []
    for source in sources:
        if source.saved is None:
            notes.append(f"The run {source.name} has no certification, and is left out.")
        elif source.certifications != 1 or warnings_of(source):
            notes.append(f"Of {source.name}: {' '.join(about(source))}")
    return notes


def _scope(own: list[Entry], entries: list[Entry]) -> str:
    scopes = []
    for section in dict.fromkeys(entry.section for entry in own):
        labels = [entry.label for entry in own if entry.section == section]
        whole = len(labels) == sum(entry.section == section for entry in entries)
        scopes.append(f"{section}: {'all rows' if whole else '; '.join(labels)}.")
    return " ".join(scopes)


def _distinct(values: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(values))
