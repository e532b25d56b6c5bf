"""Train against each objective, and set each result against each certificate.

    python -m experiments.objectives [--config FILE ...] [--data SOURCE ...] [--out FOLDER]
    python -m experiments.objectives --quick

Every config is run on every data set, and its three posteriors share one prior. Run it again to
resume: a finished run is neither trained nor certified twice. FOLDER gets the runs, table.md,
figure.png and results.json. It sets train.objective, train.loss, head.objective and certify.methods
itself.
"""

import argparse
import itertools
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import esbounds
from experiments.files import CHECKPOINTS, FIGURES, write_json
from experiments.objectives.table import COLUMNS, as_markdown, draw

HERE = Path(__file__).parent
CONFIGS = [HERE / f"{name}.toml" for name in ("learnt", "data-free")]
SOURCES = ["mnist", "fashion-mnist"]
OBJECTIVES = {
    "Corollary 1": {"train.objective": "efron-stein", "train.loss": "cross-entropy"},
    "betting": {"train.objective": "betting", "train.loss": "cross-entropy"},
    "PAC-Bayes-kl": {"train.objective": "pac-bayes-kl", "train.loss": "zero-one"},
}
SHARED = {
    "head.objective": "none",
    "certify.methods": sorted({row.split("/")[2] for row in COLUMNS}),
}
QUICK = {"model.hidden": [16], "prior.epochs": 2, "train.epochs": 2, "certify.draws": 1500}


def certified_once(run: esbounds.Run, data: esbounds.Dataset) -> esbounds.Certification:
    saved = run.path / "certifications" / "0001.json"
    return esbounds.verify(saved) if saved.exists() else esbounds.certify(run, data)


def check_same_request(config: esbounds.Config, folder: Path) -> None:
    """Refuses to resume under another config. `train` alone would miss a removed setting."""
    asked = json.dumps(config.model_dump(mode="json", exclude_unset=True), indent=2) + "\n"
    kept = folder / "request.json"
    if kept.exists() and kept.read_bytes() != asked.encode() and any(folder.glob("*/run.json")):
        raise esbounds.InputError(
            f"the runs in {folder} were made with other settings, which {kept.name} there lists; "
            "delete that folder, or give another --out"
        )
    folder.mkdir(parents=True, exist_ok=True)
    kept.write_bytes(asked.encode())


def rows_of(config: esbounds.Config, data: esbounds.Dataset, folder: Path) -> list[dict[str, Any]]:
    check_same_request(config, folder)
    rows, prior_from = [], None
    for objective, settings in OBJECTIVES.items():
        out = folder / settings["train.objective"]
        print(f"{out} ...", file=sys.stderr, flush=True)
        own = config.with_values(settings)
        run = esbounds.train(data, own, out=out, prior_from=prior_from, resume=True)
        found, prior_from = certified_once(run, data), prior_from or out
        main = found["stochastic/zero-one/pac-bayes-kl"]
        rows.append(
            {
                "objective": objective,
                "status": main.status,
                "delta": main.delta,
                "n": main.n,
                "kl": main.kl,
                "test_error": (found.test_errors or {}).get("stochastic"),
                "bounds": {c.id: c.bound for c in found if c.id in COLUMNS},
                "vacuous": [c.id for c in found if c.id in COLUMNS and c.vacuous],
            }
        )
    return rows


def short_names(paths: list[Any]) -> dict[str, Any]:
    named = {Path(path).stem: path for path in paths}
    if len(named) < len(paths):
        raise esbounds.InputError(f"two of {list(map(str, paths))} have one name; rename one")
    return named


def compare(
    configs: list[Path], sources: list[str], changes: dict[str, Any], out: Path
) -> list[dict[str, Any]]:
    # All are read first, so that a mistake in the last does not wait for hours of training.
    settings = {
        name: esbounds.Config.from_toml(path).with_values(changes)
        for name, path in short_names(configs).items()
    }
    rows = []
    for (data_name, source), name in itertools.product(short_names(sources).items(), settings):
        table = settings[name].data.model_dump(
            include={"target", "ignore", "categorical", "labels"}
        )
        found = rows_of(settings[name], esbounds.load_data(source, **table), out / data_name / name)
        rows += [{"data": data_name, "config": name} | row for row in found]
    return rows


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--config", nargs="+", type=Path, metavar="FILE", help="of a classifier")
    parser.add_argument("--data", nargs="+", metavar="SOURCE")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="checkpoints/objectives")
    parser.add_argument("--quick", action="store_true", help="a tiny MLP, on the bundled digits")
    options = parser.parse_args(arguments)
    out = options.out or CHECKPOINTS / f"objectives{'-quick' * options.quick}"
    sources = options.data or (["digits"] if options.quick else SOURCES)
    try:
        changes = SHARED | (QUICK if options.quick else {})
        rows = compare(options.config or CONFIGS, sources, changes, out)
    except (esbounds.InputError, esbounds.TrainingDiverged, esbounds.VerificationFailed) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(table := as_markdown(rows))
    (out / "table.md").write_text(table + "\n", encoding="utf-8")
    write_json(out / "results.json", rows)
    draw(rows, out / "figure.png")
    if not (options.config or options.data or options.quick):
        shutil.copy(out / "results.json", HERE / "results" / "objectives.json")
        shutil.copy(out / "figure.png", FIGURES / "objectives.png")
    return 0


if __name__ == "__main__":
    sys.exit(main())
