"""The kinds of value that a setting can take."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from esbounds.bounds.methods import METHODS, as_candidate
from esbounds.common.ranges import TargetRange
from esbounds.errors import InputError


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def not_tiny(delta: float) -> float:
    if delta < 1e-200:
        raise ValueError("should be at least 1e-200, or its shares underflow")
    return delta


NUMBER = BeforeValidator(_not_boolean)
Count = Annotated[int, Field(ge=1), NUMBER]
Seed = Annotated[int, Field(ge=0, lt=2**32), NUMBER]
Positive = Annotated[float, Field(gt=0), NUMBER]
NonNegative = Annotated[float, Field(ge=0), NUMBER]
Share = Annotated[float, Field(ge=0, lt=1), NUMBER]
Probability = Annotated[float, Field(gt=0, lt=1), NUMBER]


def _among(names: Iterable[str], also: Callable[[str], bool] = lambda _: False) -> AfterValidator:
    choices = list(dict.fromkeys(names))

    def check(name: str) -> str:
        if name not in choices and not also(name):
            raise ValueError(f"should be one of {', '.join(choices)}")
        return name

    return AfterValidator(check)


def _range(ends: Any) -> tuple[float, float]:
    try:
        low, high = TargetRange.checked(ends)
    except InputError:
        raise ValueError("should be [low, high] with low < high, within ±1e20") from None
    return low, high


def _listed(names: Any) -> Any:
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    return _WITH_POLICIES if isinstance(names, list | tuple) and "all" in names else names


_PAC_BAYES = [method for method in METHODS if "declared" not in method.losses]
DETERMINISTIC = ("margin-gaussian", "margin-cube", "single-draw", "majority-vote")
ALL_METHODS = (
    *dict.fromkeys(method.name for method in _PAC_BAYES),
    "best",
    "hold-out",
    *DETERMINISTIC,
)
_WITH_POLICIES = (*ALL_METHODS, "log-smoothing")
DRAWS = 300_000  # of the weights, in a default certification
# These losses are only trained on. Certificates name the predictor, and the plain loss.
SMOOTH_ZERO_ONE = "smooth-zero-one"
SMOOTHED_CROSS_ENTROPY = "smoothed-cross-entropy"
CLIPPED_SQUARED = "clipped-squared"
SMOOTH_TOLERANCE = "smooth-tolerance"
CUSTOM = "custom:"  # begins the name of a user's method, of which a run holds no more
NO_OBJECTIVE = "none"  # an imported posterior's
Objective = Annotated[
    str,
    BeforeValidator(lambda name: "efron-stein" if name == "corollary-1" else name),
    _among(
        [*(method.name for method in _PAC_BAYES), "log-smoothing"],
        also=lambda name: name == NO_OBJECTIVE or name.startswith(CUSTOM),
    ),
]
Methods = Annotated[
    tuple[Annotated[str, _among([*_WITH_POLICIES, "all"])], ...],
    Field(min_length=1),
    BeforeValidator(_listed),
]
Candidate = Annotated[str, _among(as_candidate(m) for m in _PAC_BAYES if not m.is_estimate)]
Range = Annotated[tuple[float, float], BeforeValidator(_range)]
Scale = Annotated[float, Field(ge=1e-12, le=1e6), NUMBER]
MOST_TRIES = 10**24  # δ over this is still a float32, as training needs
Tries = Annotated[int, Field(ge=1, le=MOST_TRIES), NUMBER]
Whole = Annotated[int, Field(ge=0), NUMBER]
GRID = Field(min_length=1, max_length=1000)
Lambda = Annotated[float, Field(ge=1e-9, le=30), NUMBER]  # 1 − e^−λ must stay under 1
