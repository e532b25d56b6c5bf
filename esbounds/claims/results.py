"""What a call returns and its JSON holds: certificates, with what they are about.

docs/formats.md explains each field.
"""

from collections.abc import Iterator
from importlib import metadata
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, computed_field

from esbounds.claims.certificate import Certificate, Count, NonNegative, PathText, Record
from esbounds.claims.headline import headline_of

FORMAT = 1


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


class Listing(Record):
    """A record that can be indexed and iterated as its certificates."""

    if TYPE_CHECKING:
        certificates: list[Certificate]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> list[str]:
        """The ids of the certificates to lead with, chosen without regard to any bound."""
        return headline_of(self.certificates)

    @property
    def every_certificate(self) -> list[Certificate]:
        """With those of any selection."""
        selection = getattr(self, "selection", None)
        return [*self.certificates, *(selection.certificates if selection else [])]

    def facts(self) -> dict[str, object]:
        """What it says beside its certificates that their `Claim.facts` must agree with."""
        return {}

    def __iter__(self) -> Iterator[Certificate]:  # type: ignore[override]
        return iter(self.certificates)

    def __len__(self) -> int:
        return len(self.certificates)

    def __getitem__(self, which: int | str) -> Certificate:
        """By position or by `id`."""
        if isinstance(which, str):
            return {certificate.id: certificate for certificate in self}[which]
        return self.certificates[which]

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, ensure_ascii=True) + "\n"


class RunIdentity(Record):
    name: PathText
    data_source: PathText | None
    data_fingerprint: str
    posterior_hash: str
    prior_hash: str
    training: str  # "finished", or "diverged" for a last good checkpoint


class Certification(Listing):
    """What one call of `certify` found: a sequence of `Certificate`s, also indexed by `id`.

    Its attributes are the keys of the JSON that `to_json()` gives, which docs/formats.md explains.
    """

    format: int = FORMAT
    version: str
    run: RunIdentity
    number: int  # 1 for the run's first certification
    seed: int
    device: str
    test_examples: int | None
    test_errors: dict[str, float] | None
    test_losses: dict[str, NonNegative] | None = None  # a regression's bounded ones
    test_draws: Count | None = None
    constant_loss: dict[str, float] | None = None  # by loss, of the best constant predictor
    posteriors_tried: Annotated[int, Field(ge=1)] = 1  # kept even where no certificate pays for it
    omitted: dict[str, str] = Field(default_factory=dict)  # why a method has no certificate
    selection: Selection | None = None  # for a learnt policy
    certificates: Annotated[list[Certificate], Field(min_length=1)]

    def facts(self) -> dict[str, object]:
        return {
            "stochastic's weights_hash": self.run.posterior_hash,
            "policy's weights_hash": self.run.posterior_hash,
            "prior's weights_hash": self.run.prior_hash,
            "posteriors_tried": self.posteriors_tried,
        }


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


class Evaluation(Listing):
    """Bounds on the values of fixed policies. It can be indexed and iterated as those."""

    format: int = FORMAT
    version: str
    log: LogSummary
    seed: int | None = None  # of Theorem 8's shuffle
    estimates: dict[str, Estimates]
    selection: Selection | None = None
    omitted: dict[str, str] = Field(default_factory=dict)  # why a method has no certificate
    certificates: Annotated[list[Certificate], Field(min_length=1)]


class LossSummary(Record):
    source: PathText | None
    count: int


class LossCertification(Listing):
    """What `certify_losses` found. It can be indexed and iterated as its certificates."""

    format: int = FORMAT
    version: str
    losses: LossSummary
    certificates: Annotated[list[Certificate], Field(min_length=1)]

    COUNT: ClassVar[str] = "the count of losses, which is draws times block_size"

    def facts(self) -> dict[str, object]:
        return {self.COUNT: self.losses.count}


class Certificates(Listing):
    """The JSON of `certify_linear` and `certify_gibbs`, which have no run or file to name."""

    format: int = FORMAT
    version: str = Field(default_factory=lambda: metadata.version("esbounds"))
    certificates: Annotated[list[Certificate], Field(min_length=1)]


AnyListing = Certification | Evaluation | LossCertification | Certificates


def listing_type(document: dict[str, Any]) -> type[AnyListing]:
    """Which of them a JSON document is, by its keys."""
    if "losses" in document:
        return LossCertification
    if "log" in document:
        return Evaluation
    is_bare = document.keys() <= {*Certificates.model_fields, "headline"}
    return Certificates if is_bare else Certification
