"""The experiments use only the public API, and the manual names only experiments that exist."""

import ast
import dataclasses
import importlib
import inspect
import re

import pytest
from support import ROOT

import esbounds

SCRIPTS = sorted((ROOT / "experiments").rglob("*.py"))
PAGES = [ROOT / "README.md", ROOT / "experiments" / "README.md", *ROOT.glob("docs/*.md")]
PUBLIC = {
    package: set(importlib.import_module(package).__all__)
    for package in ("esbounds", "esbounds.bounds", "esbounds.offpolicy")
}
NAMED_TUPLE = {"_asdict", "_replace", "_fields"}


def unpromised_members():
    """Those of `Run` that its docstring does not list, and the helpers of `Gaussian`."""
    promised = re.search(r"rely on (.*?)\.\s", inspect.getdoc(esbounds.Run), re.DOTALL)[1]
    members = {*dir(esbounds.Run), *(field.name for field in dataclasses.fields(esbounds.Run))}
    members |= set(vars(esbounds.Gaussian)) - {"mean", "scale", "sample", "kl"}
    return {name for name in members if name[0] != "_"} - set(re.findall(r"`(\w+)", promised))


def is_public(dotted):
    """Whether each step down from a package of esbounds is listed in that package's stub."""
    parts = dotted.split(".")
    steps = [(".".join(parts[:i]), parts[i]) for i in range(1, len(parts))]
    return all(
        name in PUBLIC[package] or name.startswith("__")
        for package, name in steps
        if package in PUBLIC
    )


def private_uses(source):
    """A syntax tree has no types, so a member is refused by its name, on any object but `self`."""
    nodes, unpromised = list(ast.walk(ast.parse(source))), unpromised_members()
    imported, found = {}, []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    for node in nodes:
        match node:
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr"), [owner, ast.Constant(name), *_]
            ):
                first, *rest = path = re.split(r"[.(\[]", ast.unparse(owner))
                underscored = re.match("_[^_]", name) and name not in NAMED_TUPLE
                internal = name in unpromised and path[-1] != "config"
                if path != ["self"] and (underscored or internal):
                    found.append(name)
                elif not is_public(dotted := ".".join([imported.get(first, ""), *rest, name])):
                    found.append(dotted)
    return found + [dotted for dotted in imported.values() if not is_public(dotted)]


def test_the_experiments_use_only_the_public_api():
    uses = {str(path.relative_to(ROOT)): private_uses(path.read_text("utf-8")) for path in SCRIPTS}
    assert len(uses) > 20
    assert {path: names for path, names in uses.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import esbounds.errors",
        "from esbounds.errors import InputError",
        "from esbounds import errors",
        "from esbounds.bounds.classical import budget",
        "import esbounds as e\ne.bounds.classical.budget",
        "from esbounds import offpolicy\noffpolicy.weighted",
        "log._reward",
        "esbounds.load_run(path).manifest",
        "self.run.model",
        "run.prior.in_float64()",
        "getattr(run, 'manifest')",
    ],
)
def test_a_private_use_is_found(source):
    assert private_uses(source)


def commands_in(path):
    return set(re.findall(r"python -m ((?:experiments|tests)[\w.]*\w)", path.read_text("utf-8")))


def runnable(paths):
    """The names under which `python -m` runs these files."""
    mains = [p for p in paths if 'if __name__ == "__main__":' in p.read_text("utf-8")]
    dotted = [".".join(p.relative_to(ROOT).with_suffix("").parts) for p in mains]
    return {name.removesuffix(".__main__") for name in dotted}


def test_the_readme_lists_every_script_and_each_imports():
    assert commands_in(ROOT / "experiments" / "README.md") == runnable(SCRIPTS)
    for path in SCRIPTS:
        importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))


def test_every_experiment_that_the_manual_names_exists():
    commands = runnable([*SCRIPTS, *ROOT.glob("tests/*.py")])
    for page in [*PAGES, *SCRIPTS]:
        assert commands_in(page) <= commands, page
        for path in re.findall(r"(?:tests/)?experiments/[\w./*-]*[\w/]", page.read_text("utf-8")):
            assert list(ROOT.glob(path)), (page, path)
