"""`Certification`: what every call returns and its JSON holds."""

from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, computed_field

from esbounds.certificates.certificate import Certificate, Count, NonNegative, PathText, Record
from esbounds.certificates.headline import headline_of
from esbounds.common import migration
from esbounds.common.documents import FORMAT, parse_record, read_stored

if TYPE_CHECKING:
    import pyarrow as pa

# The columns of `to_table`, with their Arrow types.
_COLUMNS = {
    **dict.fromkeys(("id", "predictor", "loss", "method", "form", "side"), "string"),
    "bound": "double",
    "status": "string",
    **dict.fromkeys(("vacuous", "headline"), "bool"),
    **dict.fromkeys(("empirical", "monte_carlo_slack", "complexity", "kl", "delta"), "double"),
    **dict.fromkeys(("n", "draws"), "int64"),
    "assumptions": "string",
}
# The names of two facts that a result and its claims both state.
OF_A_POLICY = "whether they are about a policy"
COUNT_OF_LOSSES = "the count of losses, which is draws times block_size"


class Selection(Record):
    """The policy with the best lower bound. Its two certificates hold together, at one δ."""

    winner: str
    beats_logger: bool
    policy: Certificate
    logger: Certificate | None  # None for a logger that adapts, which has no one value

    @classmethod
    def between(cls, policy: Certificate, logger: Certificate | None) -> "Selection":
        beats = logger is not None and policy.bound > logger.bound
        return cls(winner=policy.inputs["policy"], beats_logger=beats, policy=policy, logger=logger)

    @property
    def certificates(self) -> list[Certificate]:
        return [self.policy, self.logger] if self.logger else [self.policy]


class RunIdentity(Record):
    name: PathText
    data_source: PathText | None
    data_fingerprint: str
    posterior_hash: str
    prior_hash: str
    training: str  # "finished", or "diverged" for a last good checkpoint


class Estimates(Record):
    """One target's estimated value, and a summary of its weights. They guarantee nothing."""

    importance_sampling: float
    weighted_importance_sampling: float
    effective_sample_size: float
    mean_weight: float
    largest_weight: float
    unsupported_mass: float | None  # known only from both policies' full tables


class LogSummary(Record):
    source: PathText | None
    rows: int
    mean_reward: float


class LossSummary(Record):
    source: PathText | None
    count: int


class Certification(Record):
    """The result of one call: a sequence of `Certificate`s, which can also be indexed by `id`.

    Its attributes are the keys of the JSON that `to_json()` gives, which docs/formats.md explains.
    Those that do not apply to the call are None, or empty. Printing it shows a short table.
    """

    format: int = FORMAT
    version: str = Field(default_factory=lambda: metadata.version("esbounds"))
    # What was certified, where that has a name.
    run: RunIdentity | None = None
    log: LogSummary | None = None
    losses: LossSummary | None = None

    number: int | None = None  # 1 for a run's first certification
    seed: int | None = None
    device: str | None = None
    test_examples: int | None = None
    test_errors: dict[str, float] | None = None
    test_losses: dict[str, NonNegative] | None = None  # a regression's bounded ones
    test_draws: Count | None = None
    constant_loss: dict[str, float] | None = None  # by loss, of the best constant predictor
    posteriors_tried: Count = 1  # kept even where no certificate pays for it
    estimates: dict[str, Estimates] = Field(default_factory=dict)  # by target policy
    omitted: dict[str, str] = Field(default_factory=dict)  # why a method has no certificate
    selection: Selection | None = None
    certificates: Annotated[list[Certificate], Field(min_length=1)]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> list[str]:
        """The ids of the certificates to lead with, chosen without regard to any bound."""
        return headline_of(self.certificates)

    def __iter__(self) -> Iterator[Certificate]:  # type: ignore[override]
        return iter(self.certificates)

    def __len__(self) -> int:
        return len(self.certificates)

    def __getitem__(self, which: int | str) -> Certificate:
        """By position or by `id`. The id may leave out its form, if the result has only one."""
        if not isinstance(which, str):
            return self.certificates[which]
        by_id = {certificate.id: certificate for certificate in self}
        if which in by_id:
            return by_id[which]
        if len(forms := [c for c in self if c.id == f"{which}/{c.form}"]) == 1:
            return forms[0]
        hint = "methods='all' may add it"
        start, has_method, _ = which.partition("efron-stein")
        if has_method and any(name.startswith(f"{start}theorem-5") for name in by_id):
            hint = "for a loss in a known range, the Efron-Stein bound is theorem-5"
        raise KeyError(f"{which} is not among {list(by_id)}; {hint}")

    def to_json(self) -> str:
        """The text of a file for `verify` and `write_report`."""
        return self.model_dump_json(indent=2, ensure_ascii=True) + "\n"

    def to_table(self) -> "pa.Table":
        """An Arrow table with a row for each certificate, and every digit of its numbers."""
        import pyarrow as pa

        headline = self.headline
        rows = [
            dict(c) | {"headline": c.id in headline, "assumptions": " ".join(c.assumptions)}
            for c in self
        ]
        return pa.Table.from_pylist(rows, pa.schema(_COLUMNS.items()))

    # report/ is built on this module, so it is imported only when a result is shown.

    def __repr__(self) -> str:
        from esbounds.report.notebook import as_text

        return as_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from esbounds.report.notebook import as_html

        return as_html(self)

    # The members from here on serve the rest of esbounds, and may change.

    @property
    def every_certificate(self) -> list[Certificate]:
        """Its certificates, and those of any selection."""
        return [*self.certificates, *(self.selection.certificates if self.selection else [])]

    def facts(self) -> dict[str, object]:
        """The values beside its certificates that their `Claim.facts` must agree with."""
        facts: dict[str, object] = {"posteriors_tried": self.posteriors_tried}
        if self.run:
            facts["stochastic's weights_hash"] = self.run.posterior_hash
            facts["policy's weights_hash"] = self.run.posterior_hash
            facts["prior's weights_hash"] = self.run.prior_hash
        if self.log or self.losses:
            facts[OF_A_POLICY] = self.losses is None
        facts[COUNT_OF_LOSSES] = self.losses and self.losses.count
        return facts


def read_certification(path: Path) -> Certification:
    """The result in a JSON file, unchecked."""
    return parse_record(Certification, read_stored(path, migration.of_result), path)
