"""What a claim rests on. The kinds of its assumptions decide a certificate's status."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from esbounds.certificates.certificate import Status
from esbounds.errors import InputError

DeclaredRepeats = Literal["independent", "drop", "first-position"]

_DECLARED = "Declared: "
_REPEATS = {
    "independent": "any rows that are equal, or alike, are separate and independent draws.",
    "drop": "the rows that were left out, for being equal to others apart from any ids, were "
    "copies, and no other rows were.",
    "first-position": "the rows at the first position come from different lists, apart from plain "
    "copies. Only those rows were kept, so the value is that of the first position.",
}


class Assumption(NamedTuple):
    """One condition of a claim.

    Its kind is `standing` if every certificate needs the like, such as i.i.d. examples; `unchecked`
    if it is such a one, about code that we cannot see into; `declared` if it is the user's word;
    and `heuristic` if nothing justifies it.
    """

    kind: Literal["standing", "unchecked", "declared", "heuristic"]
    text: str

    @property
    def sentence(self) -> str:
        return _DECLARED + self.text if self.kind == "declared" else self.text


def standing(text: str) -> Assumption:
    return Assumption("standing", text)


def declared(text: str) -> Assumption:
    return Assumption("declared", text)


def status_of(assumptions: Iterable[Assumption]) -> Status:
    kinds = {assumption.kind for assumption in assumptions}
    if "heuristic" in kinds:
        return "estimate"
    return "conditional" if "declared" in kinds else "certified"


def check_stated(sentences: Sequence[str], due: Iterable[Assumption]) -> None:
    """Refuses sentences that leave out a declaration. Their wording is free."""
    stated = sum(sentence.startswith(_DECLARED) for sentence in sentences)
    if not sentences or stated < sum(assumption.kind == "declared" for assumption in due):
        raise InputError("its assumptions leave out something that it rests on")


def independent_examples(labels: str = "", group: str | None = None) -> Assumption:
    if group:
        return standing(
            f"An example is all the rows of one {group}. The examples are independent draws from "
            f"the distribution that the risk is about{labels}. The risk is the mean loss over the "
            f"rows of a new {group}, so each weighs the same, however many rows it has."
        )
    return standing(
        f"The examples are independent draws from the distribution that the risk is about{labels}."
    )


def of_repeats(repeats: DeclaredRepeats | None) -> list[Assumption]:
    return [declared(_REPEATS[repeats])] if repeats else []


def fixed_among(tries: int) -> str:
    """The verb of a sentence about something that was chosen from a list, and paid for."""
    return f"is one of {tries} that were fixed" if tries > 1 else "was fixed"


def adaptive_search(priors: int) -> Assumption:
    return declared(
        "the prior came from a search that was guided by bounds on the certification examples. "
        "Whatever those examples had been, it would have ended within one list of at most "
        f"{priors} priors."
    )


def refuted_moment(declared: float, measured: float | None) -> InputError:
    own = "" if measured is None else f": its own is {measured:.4g}"
    return InputError(
        f"the sample refutes the declared second moment of {declared:g}{own}. So nothing is "
        "guaranteed. Most likely the declaration is in other units, or is of the loss and not of "
        "its square, or leaves out rare large losses"
    )
