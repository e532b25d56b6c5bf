"""The public data sets on which our own constants were chosen, and what a run on them owes."""

import re

from esbounds.config.tables import ModelConfig

# The training sets as published, by fingerprint.
_PUBLISHED = {
    "56f5b04227189d253f4e506709f9f504128794ea3c0e259d611af3c50b0cef76": "mnist",
    "d95dcf15d34aefd43e4f67f3d7b3d8215c77423cf6ebc45a2920c679613c0ace": "fashion-mnist",
}
_NAME = re.compile(r"(?<![a-z])(?P<fashion>f(ashion)?[-_ ]?)?mnist(?![a-z])", re.IGNORECASE)
# The sets on whose bounds each map was tuned, and how many maps that search could have reached.
_FEATURE_SEARCHES = {
    "oriented-gradients": (("mnist",), 10**9),
    "gradient-spectrum": (("mnist", "fashion-mnist"), 10**18),
    "upright": (("mnist", "fashion-mnist"), 10**18),
}


def tuning_split_seed(fingerprint: str) -> int | None:
    """The seed in whose prior half the default settings were tuned, if that was on this data.

    Any other split would certify on examples that helped to choose them.
    """
    return 0 if fingerprint in _PUBLISHED else None


def searched_feature_maps(
    model: ModelConfig, *, source: str | None, fingerprint: str, shape: tuple[int, ...]
) -> int:
    """How many maps the model's was picked from by its bounds on this data; 1 if it was not.

    A copy in another order, or a part, is known only by its name and its images' size.
    """
    sets, maps = _FEATURE_SEARCHES.get("upright" if model.upright else model.features, ((), 1))
    found = _PUBLISHED.get(fingerprint)
    if not found and shape[:2] == (28, 28) and (named := _NAME.search(source or "")):
        found = "fashion-mnist" if named["fashion"] else "mnist"
    return maps if found in sets else 1
