"""From format 1, which releases 0.3.0 and 0.4.0 stored, to today's. It runs as a file is read.

Each function rewrites a JSON document in place, and no file changes. No other code knows of
format 1. The constants here are those releases' own, and must not follow later defaults.
"""

import math
from typing import Any

from esbounds.bounds import grids

Document = dict[str, Any]

_FIRST_METHODS = ["efron-stein", "efron-stein-plug-in", "theorem-5", "pac-bayes-kl"]
_FIXED_NETWORKS = ["margin-gaussian", "margin-cube", "single-draw", "majority-vote"]
# Each release stored its default as a list, which reads as a user's choice today.
_DEFAULT_METHODS = (
    [*_FIRST_METHODS, "hold-out"],
    [*_FIRST_METHODS, "catoni", "unexpected-bernstein", "hold-out", *_FIXED_NETWORKS],
    [*_FIRST_METHODS, "catoni", "unexpected-bernstein", "betting", "hold-out", *_FIXED_NETWORKS],
)
_VW_SUFFIXES = (".vw", ".dat", ".vw.gz", ".dat.gz")


def of_run(run: Document) -> None:
    """`run.json`."""
    _of_config(run["config"])
    run["overrides"] = run.pop("recipe", {})
    _of_inputs(run["data"], run["data"]["source"])
    _of_own_model(run.get("own_model"))


def of_export(network: Document) -> None:
    """`network.json`."""
    _of_inputs(network, None)
    _of_own_model(network.get("own_model"))


def of_sweep(plan: Document) -> None:
    """`sweep.json`."""
    for settings in (plan["base"], *(row["point"] for row in plan["rows"])):
        settings.pop("certify.hold_out", None)
    for row in plan["rows"]:
        _of_config(row["config"])
        _of_own_model((row.get("own_model") or {}).get("record"))


def _of_config(config: Document) -> None:
    config["train"]["posterior"] = "factorized"
    certify = config["certify"]
    certify.pop("hold_out", None)
    certify["y_grid_end"] = certify.get("y_grid_end") or 1.0
    certify.setdefault("best_of", ["efron-stein", "catoni", "unexpected-bernstein"])
    if certify["methods"] in _DEFAULT_METHODS:
        certify["methods"] = None


def _of_inputs(data: Document, source: str | None) -> None:
    for column in data.get("columns") or ():
        # A data-free prior filled with 0, and its column may have been wholly empty.
        column["known"] = 0 if column.get("fill") == 0 else 0.5
    if (log := data.get("log")) is None:
        return
    if not log.get("form"):
        name = (source or "").lower()
        is_table = not name.endswith(".npz") if source else bool(log.get("columns"))
        log["form"] = "cb" if name.endswith(_VW_SUFFIXES) else "table" if is_table else "arrays"
    numeric, words = log.pop("numeric_contexts", []), log.pop("text_contexts", [])
    columns = [{"name": name, "kind": "number"} for name in numeric]
    if words:
        width = log["hashed_features"]
        columns.append({"name": ", ".join(words), "kind": "features", "width": width, "of": words})
    if columns and log["positions"]:
        named = [v for k, v in log["columns"].items() if k.lower() == "position"] or ["position"]
        columns.append({"name": "".join(named[0]), "kind": "number"})
    # The lengths of lists were not recorded, so those columns are found by their names again.
    if sum(column.get("width", 1) for column in columns) == data["input_shape"][0]:
        data["columns"] = columns


def _of_own_model(record: Document | None) -> None:
    if record and all(value is None for value in record["probe"]):
        record["probe"] = []


def of_result(result: Document) -> None:
    """The JSON of any certificates. Format 1 left a loss's size to be told from its name."""
    selection = result.get("selection") or {}
    compared = filter(None, (selection.get("policy"), selection.get("logger")))
    # Of outside losses, only the rows that read the fourth power recorded it.
    recorded = [c["inputs"].pop("block_fourths", None) for c in result["certificates"]]
    fourths = next(filter(None, recorded), None)
    for c in (*result["certificates"], *compared):
        if c["loss"] == "reward":
            c["inputs"]["priors_tried"] = c["inputs"].pop("tries")
        elif c["predictor"] == "deterministic":
            _of_outside_model(c)
        elif c["loss"] == "custom":
            _of_outside_blocks(c, fourths)
        elif c["predictor"] != "gibbs-posterior":
            _of_network(c)
    if result.get("test_errors") and not result.get("test_draws"):  # the fewest that it could have
        result["test_draws"] = 79 if "own_model" in result["certificates"][0]["inputs"] else 10_000


def _of_network(c: Document) -> None:
    own, loss, predictor = c["inputs"], c["loss"], c["predictor"]
    if scale := own.pop("prior_scale", None):
        own["prior_scales"] = [scale]
    if moment := own.get("second_moment"):
        own["trivial"] = math.sqrt(moment)
    elif most := own.get("loss_bound"):
        own |= {"trivial": most, "limit": most, "unit": most}
        own.pop("clip", None)
    elif loss == "zero-one":
        own |= {"trivial": 1 - 1 / own["classes"], "binary": True}
    elif loss == "outside-tolerance":
        own |= {"trivial": 1.0, "binary": True}
    elif loss == "bounded-cross-entropy":
        own["trivial"] = min(1.0, math.log(own["classes"]) / -math.log(own["p_min"]))
    elif loss == "cross-entropy":
        own["trivial"] = math.log(own["classes"])
        if predictor == "smoothed":
            own["limit"] = math.log(own["classes"] / own["smoothing"])
        else:
            own["clip"]["classes"] = own["classes"]
    else:
        (low, high), power = own["target_range"], {"squared": 2, "absolute": 1}[loss]
        middle = (low + high) / 2
        unit = max(high - middle, middle - low) ** power
        own |= {"trivial": unit, "unit": unit, "targets_within": [low, high]}
        if predictor not in ("stochastic", "prior"):
            own |= {"limit": 2**power * unit, "predictions_clipped": True}
    if c["method"] == "hold-out":
        own.pop("y_grid", None)
        if predictor == "prior-mean":
            own.setdefault("hold_out", "clopper-pearson")


def _of_outside_model(c: Document) -> None:
    own = c["inputs"]
    own |= {"prior_declared": "outside-model", "trivial": math.sqrt(own.get("second_moment", 1.0))}
    if "errors" in own:
        own |= {"binary": True, "loss_range": [0.0, 1.0], "mean": own.pop("errors") / c["n"]}
    elif "second_moment" in own:
        del own["mean"]


def _of_outside_blocks(c: Document, fourths: Document | None) -> None:
    own, n = c["inputs"], c["n"]
    losses, squares = own.pop("block_losses"), own.pop("block_squares")
    top = own.pop("clipped_at", 1.0)
    own |= {
        "prior_declared": "outside",
        "trivial": math.sqrt(own.get("second_moment", 1.0)),
        "mean_square": squares["mean"],
        "block_mean_square": losses["mean_square"],
        "block_mean_fourth": squares["mean_square"],
        "y_grid": list(grids.y_grid(n, 64.0, 64.0) if c["form"] == "sharp" else grids.y_grid(n, 4)),
    }
    if c["method"] in ("catoni", "unexpected-bernstein", "betting") or c["form"] == "sharp":
        own["lambda_grid"] = list(grids.lambda_grid(n))
    if "second_moment" in own:
        own["clip"] = {"value": top, "grid": list(grids.WIDE_CLIPS)}
        own["y_grid"] = list(grids.WIDE_YS)
        own.pop("lambda_grid", None)
    else:
        own["mean"] = losses["mean"]
    if fourths:
        own |= {"mean_fourth": fourths["mean"], "block_mean_eighth": fourths["mean_square"]}
    else:  # as large as it can be
        most = own["block_size"] * squares["mean_square"], top**2 * squares["mean"]
        own["mean_fourth"] = min(most)
