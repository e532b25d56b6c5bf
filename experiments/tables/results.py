"""The tables of docs/results.md, other than the records."""

import itertools
import math
from pathlib import Path
from typing import Any

from experiments.files import ROOT
from experiments.language.plot import NAMES
from experiments.tables.cells import (
    DATA_NAMES,
    certificates,
    divergence,
    down,
    markdown,
    read,
    stored,
    up,
    upper_bound,
)

SHARP = "efron-stein/sharp"
UNBOUNDED = {
    "Corollary 1": SHARP,
    "betting": "betting",
    "unexpected Bernstein": "unexpected-bernstein",
    "PAC-Bayes-kl": "pac-bayes-kl",
}
BOUNDED = {"Theorem 5": "theorem-5/sharp", "PAC-Bayes-kl": "pac-bayes-kl", "Catoni": "catoni"}


def recursive() -> str:
    rows = (
        {
            "data": DATA_NAMES[data],
            "stages": stages,
            "the best γ": f"{last['gamma']:g}",
            "recursive": up(last["recursive"]),
            "over the last prior's hold-out": f"{last['recursive'] / last['priors_hold_out']:.2f}",
        }
        for data, found in stored("records", "recursive").items()
        for stages, last in {
            "one, after the learnt CNN": found["on_the_record"],
            "six of doubling size, on the spectrum": found["on_fixed_features"][-1],
        }.items()
    )
    return markdown(rows, text_columns=2)


def _objectives(loss: str, methods: dict[str, str]) -> str:
    keys = {name: f"stochastic/{loss}/{method}" for name, method in methods.items()}
    keys["hold-out"] = f"prior/{loss}/hold-out"
    rows, above = [], None
    for run in stored("objectives", "objectives"):
        setting = f"{DATA_NAMES[run['data']]}, {run['config']}"
        row = {"data, prior": setting * (setting != above), "objective": run["objective"]}
        for name, key in keys.items():
            row[name] = "vacuous" if key in run["vacuous"] else up(run["bounds"].get(key))
        if loss == "zero-one":
            row |= {"KL": divergence(run["kl"]), "test error": f"{run['test_error']:.4f}"}
        rows.append(row)
        above = setting
    return markdown(rows, text_columns=2)


def _by_method(result: dict[str, Any], subject: str, places: int = 4) -> dict[str, str]:
    """The sample's mean loss and its bounds, for a subject such as `clipped/squared`."""
    empirical = certificates(result)[f"{subject}/betting"]["empirical"]
    bounds = {name: upper_bound(result, f"{subject}/{m}", places) for name, m in UNBOUNDED.items()}
    return {"empirical": f"{empirical:,.{places}f}"} | bounds


def cross_entropy() -> str:
    kinds, data = ("cross-entropy", "smoothed"), ("mnist", "fashion-mnist")
    rows = []
    for name in ["corollary-1-mnist", *(f"{kind}-{each}" for kind in kinds for each in data)]:
        result = stored("networks", name)
        for label, predictor in ((f"`{name}`", "stochastic"), ("", "smoothed")):
            subject = f"{predictor}/cross-entropy"
            forms = {
                f"its {form} form": upper_bound(result, f"{subject}/efron-stein/{form}")
                for form in ("tight", "printed")
            }
            named = {"run": label, "predictor": predictor}
            bounds = _by_method(result, subject)
            ours = {key: bounds.pop(key) for key in ("empirical", "Corollary 1")}
            rows.append(named | ours | forms | bounds)
    return markdown(rows, text_columns=2)


def deterministic() -> str:
    keys = {
        "`margin-gaussian`": "margin-head/zero-one/margin-gaussian",
        "`margin-cube`": "margin-head/zero-one/margin-cube/tight",
        "its printed form": "margin-head/zero-one/margin-cube/printed",
        "`single-draw`": "single-draw/zero-one/single-draw",
        "`majority-vote`": "majority-vote/zero-one/majority-vote",
        "hold-out of the prior's mean": "prior-mean/zero-one/hold-out",
    }
    rows = []
    for name in "mlp-mnist", "mlp-fashion-mnist", "margin-data-free-mnist", "margin-cube-footwear":
        result = stored("networks", name)
        rows.append(
            {"run": f"`{name}`", "status": certificates(result)[keys["`margin-cube`"]]["status"]}
            | {column: upper_bound(result, key) for column, key in keys.items()}
            | {"the head's test error": f"{result['test_errors']['margin-head']:.4f}"}
        )
    return markdown(rows, text_columns=2)


def priors() -> str:
    return markdown(
        {
            "prior": name,
            "n": f"{run['n']:,}",
            "KL": divergence(run["kl"]),
            "PAC-Bayes-kl": up(run["bound"]),
            "hold-out": up(run["prior_hold_out"]),
            "test error": f"{run['test_error']:.4f}",
        }
        for name, run in stored("priors", "priors")["priors"].items()
    )


def regression() -> str:
    result, rows = stored("networks", "diabetes"), []
    for predictor, loss, places in (
        ("stochastic", "squared", 0),
        ("clipped", "squared", 0),
        ("clipped", "absolute", 1),
    ):
        row = {"error": loss, "predictor": predictor}
        row |= _by_method(result, f"{predictor}/{loss}", places)
        held_out = "prior-mean" if predictor == "clipped" else "prior"
        row["hold-out"] = upper_bound(result, f"{held_out}/{loss}/hold-out", places)
        if predictor == "clipped":
            row["a constant"] = f"{result['constant_loss'][loss]:,.{places}f}"
        rows.append(row)
    return markdown(rows, text_columns=2)


def fixed_policies() -> str:
    found = stored("policies", "policy-evaluation")
    names = {"efron-stein, sharp": "`efron-stein`", "efron-stein": "its tight form"}
    rows = (
        {"τ": f"{row['temperature']:g}", "n": f"{row['n']:,}"}
        | {names.get(m, f"`{m}`"): down(bound["mean"], 3) for m, bound in row["bounds"].items()}
        for row in found["rows"]
    )
    error = max(b["standard_error"] for row in found["rows"] for b in row["bounds"].values())
    caption = (
        f"The true value is {found['value']}. Each figure is a mean over {found['samples']} logs, "
        f"with a standard error of at most {up(error, 3)}."
    )
    return markdown(rows, text_columns=0, caption=caption)


def learnt_policies() -> str:
    found = stored("policies", "policy-learning")
    rows = (
        {
            "model": run["model.name"].replace("mlp", "MLP"),
            "prior": "learnt" if run["prior.fraction"] else "data-free",
            "objective": f"`{run['train.objective']}`",
            "KL": divergence(run["kl"]),
            "true value": f"{run['true_value']:.3f}",
            "`log-smoothing`": down(run["bounds"]["policy/reward/log-smoothing"], 3),
            "`efron-stein`, tight": down(run["bounds"]["policy/reward/efron-stein/tight"], 3),
            "the prior's `betting`": down(run["bounds"].get("prior/reward/betting"), 3),
            "beats the logger": "yes" if run["beats_logger"] else "not certified",
        }
        for run in sorted(found["runs"], key=lambda run: -run["prior.fraction"])
    )
    at_most = up(max(run["logger_at_most"] for run in found["runs"]), 3)
    caption = f"The logger's value is {found['loggers_value']:.3f}, and certified under {at_most}."
    return markdown(rows, text_columns=3, caption=caption)


def speed() -> str:
    found = stored("speed", "benchmark")
    epoch, own, record = found["epoch"], found["own_model"], found["record"]

    def row(work: str, ours: float, rival: str, theirs: float, unit: str = "s") -> dict[str, str]:
        return {
            "work": work,
            "against": rival,
            "time": f"{ours:.3g} {unit}",
            "its time": f"{theirs:.3g} {unit}",
            "ratio": f"{ours / theirs:.1f}",
        }

    def draw(network: str) -> dict[str, str]:
        timed = found[network.lower()]
        work, plain = f"a weight draw for one example: {network}", timed["plain_by_batch"]
        return row(work, timed["microseconds"], "a plain pass", min(plain.values()), "µs")

    def own_model(work: str, name: str, own: dict = own) -> dict[str, str]:
        ours, twin = own[name], own["built_in"]
        work += f", to a bound of {up(ours['bound'])}"
        return row(work, ours["seconds"], f"built in, to {up(twin['bound'])}", twin["seconds"])

    ours, plain = epoch["seconds_by_batch"], epoch["plain_by_batch"]
    rows = [
        draw("MLP"),
        draw("CNN"),
        row(
            "an epoch of the MLP's posterior, at a batch of 250",
            ours["250"],
            "a plain epoch",
            plain["250"],
        ),
        row(
            "the same, each at its best batch",
            min(ours.values()),
            "a plain epoch",
            min(plain.values()),
        ),
        {
            "work": 'the same at 250, with `train.sampling = "outputs"`',
            "against": "a plain epoch",
            "ratio": f"{epoch['the_same_with_sampled_outputs']:.1f}",
        },
        own_model("certifying the MLP as your own model", "own"),
        own_model("the same in blocks of 128", "own_in_blocks"),
        own_model("certifying the CNN as your own model", "own", found["own_cnn"]),
        row(
            "`train` and `certify` on penguins.csv, in CPU time",
            found["small_job"]["cpu_seconds"],
            "a process that fits scikit-learn's MLP",
            found["small_job"]["plain_cpu_seconds"],
        ),
        row(
            "`certify` on `data-free-mnist`, integrated",
            record["integrated"]["seconds"],
            "20 million draws",
            record["sampled"]["seconds"],
        ),
    ]
    return markdown(rows, text_columns=2, caption=_hardware(found))


def costs() -> str:
    found = stored("speed", "benchmark")
    commands, counts, scaling = found["commands"], found["counts"], found["scaling"]
    job = found["readme_job"]
    figures = {
        "the README's five commands on Fashion-MNIST": (
            f"{job['seconds']:.0f} s, to a bound of {up(job['bounds'][0])}"
        ),
        "`certify` on the MLP, with the default bounds": (
            f"{commands['certify_seconds']:.0f} s, "
            f"{max(commands['peak_gigabytes_by_draws'].values()):.1f} GB"
        ),
        "the same, with an empty cache": f"{commands['first_certify_seconds']:.0f} s",
        "`certify` on the default CNN for 224 × 224 × 3 images": (
            f"{found['large_images']['peak_gigabytes']:.1f} GB"
        ),
        "`esbounds --help`": f"{commands['help_seconds']:.1f} s",
        "certifying ten times the examples": f"× {scaling['ten_times_the_examples']:.1f}",
        "certifying with ten times the draws": f"× {scaling['ten_times_the_draws']:.1f}",
        **{
            f"programs compiled to {step} the MLP": "{count}, in {seconds:.0f} s".format_map(
                found["compilations"][step]
            )
            for step in ("train", "certify")
        },
        "launches to train a small MLP for 1,000 steps": str(counts["launches_for_1000_steps"]),
        "launches to certify it with 2 million draws": str(counts["launches_for_the_draws"]),
        "bytes that this uploads, over the data's size": f"{counts['uploads_over_the_data']:.2f}",
    }
    return markdown({"work": work, "cost": cost} for work, cost in figures.items())


def devices(folder: Path = ROOT / "experiments" / "device" / "results") -> str:
    def row(found: dict) -> dict[str, str]:
        record, own = found["record"], found["own_cnn"]
        seconds = record["train"]["seconds"] + record["certify"]["seconds"]
        return {
            "device": found["device"],
            "its check": "passed" if found["check"]["passed"] else "**failed**",
            "a draw of the MLP, µs": f"{found['mlp']['microseconds']:.3g}",
            "of the CNN, µs": f"{found['cnn']['microseconds']:.3g}",
            "your own CNN, over ours": f"{own['own']['seconds'] / own['built_in']['seconds']:.1f}",
            "the record's config, s": f"{seconds:.0f}",
            "all, s": str(found["seconds"]),
        }

    rows = [row(read(path)) for path in sorted(folder.glob("*.json"))]
    return (
        markdown(rows, text_columns=2) if rows else "No device has been measured in this way yet."
    )


def sizes() -> str:
    return markdown(
        {"data": row["data"], "examples": f"{row['examples']:,}"}
        | {
            f"{loss}, {network}": up(row[network][index], 3)
            for index, loss in enumerate(("error rate", "cross-entropy"))
            for network in ("sized", "large")
        }
        for row in stored("defaults", "size")["rows"]
    )


def posteriors() -> str:
    rows = (
        {"data": row["data"], "model": row["model"]}
        | {
            f"{loss}, {kind}": up(row[kind][loss], 3)
            for loss in ("error rate", "cross-entropy")
            for kind in ("factorized", "rotated")
        }
        for row in stored("defaults", "posterior")["rows"]
    )
    return markdown(rows, text_columns=2)


def reading() -> str:
    found = stored("speed", "table-benchmark")
    rows = [
        {
            "rows": f"{table['rows']:,}",
            "columns": f"{table['columns']:,}",
            "esbounds": f"{table['cpu_seconds']:.1f}",
            "pyarrow": f"{plain:.1f}" if (plain := table["pyarrow_cpu_seconds"]) else "not run",
            "ratio": f"{table['cpu_seconds'] / plain:.1f}" if plain else "",
            "file, GB": f"{table['file_gigabytes']:.2f}",
            "our peak memory, GB": f"{table['peak_gigabytes']:.1f}",
        }
        for table in found["tables"]
    ]
    return markdown(rows, caption=_hardware(found))


def logs() -> str:
    found = stored("speed", "policy-benchmark")
    rows = [
        {
            "file": f"`.{log['format']}`",
            "rows": f"{log['rows']:,}",
            "seconds": f"{log['seconds']:.1f}",
            "peak memory, GB": f"{log['peak_gigabytes']:.2f}",
        }
        for log in found["logs"]
    ]
    return markdown(rows, caption=_hardware(found))


def language() -> str:
    rows, bit = [], math.log(2)
    for prior, loss in itertools.product(("data-free", "learnt"), ("smoothed", "whole")):
        found = stored("language", f"{prior}-{loss}")
        by_method = {c["id"].split("/", 2)[2]: c for c in found["certificates"]}
        first = by_method["efron-stein/sharp"]
        rows.append(
            {"prior": prior, "loss": loss, "n": f"{first['n']:,}", "KL": divergence(first["kl"])}
            | {"sample": f"{first['empirical'] / bit:.3f}"}
            | {name: up(by_method[method]["bound"] / bit, 3) for method, name in NAMES.items()}
            | {"minutes": f"{found['cost']['seconds'] / 60:.1f}"}
        )
    caption = "Losses and bounds are in bits a character. " + _hardware({"hardware": found["cost"]})
    return markdown(rows, text_columns=2, caption=caption)


def _hardware(found: dict) -> str:
    caption = "Hardware: {cores} cores of an {processor}, with JAX {jax}."
    return caption.format_map(found["hardware"])


TABLES = {
    "recursive": recursive,
    "objectives-cross-entropy": lambda: _objectives("cross-entropy", UNBOUNDED),
    "objectives-error": lambda: _objectives("zero-one", BOUNDED),
    "cross-entropy": cross_entropy,
    "deterministic": deterministic,
    "priors": priors,
    "regression": regression,
    "fixed-policies": fixed_policies,
    "learnt-policies": learnt_policies,
    "speed": speed,
    "costs": costs,
    "posteriors": posteriors,
    "reading": reading,
    "logs": logs,
    "language": language,
    "devices": devices,
    "sizes": sizes,
}
