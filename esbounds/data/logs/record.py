"""What a run stores of its log."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class LogRecord(BaseModel):
    """How a policy's log was read, so that `certify` reads it the same way."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reward_range: tuple[float, float]
    from_costs: bool
    columns: dict[str, str | list[str]] = {}
    hashed_features: int = 256
    action_names: tuple[str, ...] | None = None  # as declared
    decimal_mark: Literal[".", ","] | None = None
    uniform: int | None = None  # the actions of a logger that was declared so
    # How its contexts were laid out, for new rows.
    form: Literal["arrays", "table", "cb", "cb_adf"]
    positions: bool | None = None
