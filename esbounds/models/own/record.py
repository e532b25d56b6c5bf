"""What a run stores of a user's network."""

from pydantic import BaseModel, ConfigDict, JsonValue


class OwnRecord(BaseModel):
    """The shapes and outputs by which a run knows its network again. It holds no code."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str | None  # only for messages
    seed: int
    stochastic: tuple[str, ...]
    radius: float | None
    integer_inputs: bool
    shapes: dict[str, tuple[int, ...]]
    probe: list[float | None]
    imported: bool = False  # whether its posterior was trained elsewhere
    structure: JsonValue = None  # of the tree that an imported `apply` takes
    byte_inputs: bool = False  # whether an imported `apply` was trained on uint8 inputs

    @property
    def input_type(self) -> str:
        return "uint8" if self.byte_inputs else "int32" if self.integer_inputs else "float32"
