"""The manual's code runs, and prints what the manual shows. `make docs-test` runs this file."""

import contextlib
import io
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
from manual.pages import blocks
from pyarrow import csv
from support import FIXTURES, ROOT, run_command

import esbounds

TUTORIAL = "docs/tutorial.md"
GUIDES = ["README.md"] + [
    f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")) if path.stem != "tutorial"
]
NUMBER = re.compile(r"\d+\.\d+")


def shell(script):
    """Runs lines of `esbounds ... [> FILE]` in this process, which saves importing JAX for each."""
    for line in script.replace("\\\n", " ").splitlines():
        command, _, file = line.partition(" > ")
        program, *arguments = shlex.split(command, comments=True)
        assert program == "esbounds", line
        status, out, err = run_command(*arguments)
        assert status == 0, f"{line}\n{err}"
        if file:
            Path(*shlex.split(file, comments=True)).write_text(out, "utf-8")
        else:
            print(out)


def assert_shows(printed, shown):
    """The words must be the same. Another processor may train to slightly other figures."""
    for passage in shown.split("...\n"):
        words = [r"\s+".join(map(re.escape, re.split(r"\s+", w))) for w in NUMBER.split(passage)]
        found = re.search(f"({NUMBER.pattern})".join(words), f" {printed}")
        assert found, f"the manual shows\n{passage}\nbut the code printed\n{printed}"
        figures = [float(figure) for figure in NUMBER.findall(passage)]
        assert list(map(float, found.groups())) == pytest.approx(figures, rel=0.1, abs=0.005)


def follow(page, folder, names, demo=None):
    """Does what a reader of the page would, and returns what each block printed."""
    printed = []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        for mark, language, text in blocks(page):
            if mark.startswith("file: "):
                Path(mark.removeprefix("file: ")).write_text(text, "utf-8")
            elif mark in ("output", "demo output"):
                assert_shows(printed[-1] if mark == "output" else demo, text)
            elif mark:
                assert mark.startswith("not run: "), mark
            elif language in ("python", "sh"):
                with contextlib.redirect_stdout(io.StringIO()) as out:
                    shell(text) if language == "sh" else exec(compile(text, page, "exec"), names)
                printed.append(out.getvalue())
    sys.modules.pop("nets", None)
    return printed


def a_pytorch_model(folder):
    """NumPy stands in for PyTorch."""
    rng = np.random.default_rng(0)

    class Model:
        def eval(self):
            pass

        def sample_weights(self):
            self.weights = np.eye(3) + 0.1 * rng.standard_normal((3, 3))

        def __call__(self, x):
            return x @ self.weights

    x = rng.standard_normal((500, 3))
    torch = SimpleNamespace(arange=np.arange, no_grad=np.errstate)
    return {"model": Model(), "x": x, "y": x.argmax(1), "kl": 3, "torch": torch}


def a_saved_posterior(folder):
    shutil.copy(FIXTURES / "posteriors" / "examples.npz", folder / "train.npz")
    shapes = {
        "fc1.{}_weight": (4, 64),
        "fc1.{}_bias": 4,
        "fc2.{}_weight": (10, 4),
        "fc2.{}_bias": 10,
    }
    arrays = {n.format(k): np.full(s, -3.0) for n, s in shapes.items() for k in ("mu", "rho")}
    safetensors.numpy.save_file(arrays, folder / "net.safetensors")
    return {}


def a_table(folder):
    rng = np.random.default_rng(0)
    height, soil = rng.uniform(1, 30, 300), rng.choice(["clay", "sand"], 300)
    frame = pa.table({"id": range(300), "height": height, "soil": soil})
    csv.write_csv(frame, folder / "new-trees.csv")
    frame = frame.append_column("kind", pa.array(np.where(height > 15, "oak", "ash")))
    csv.write_csv(frame, folder / "trees.csv")
    return {"frame": frame}


def some_texts(folder):
    words = np.random.default_rng(0).choice(["the", "cat", "sat", "on", "a", "mat"], (1000, 20))
    (folder / "texts.txt").write_text("\n".join(map(" ".join, words)))
    return {}


# What a page takes its reader to have.
GIVEN = {
    "docs/data.md": a_table,
    "docs/language-models.md": some_texts,
    "docs/trained-elsewhere.md": lambda folder: a_saved_posterior(folder) | a_pytorch_model(folder),
}
# The most that each bound may be, on a page that prints bounds and does not show them.
LIMITS = {
    "README.md": [0.5],
    "docs/language-models.md": [5, 5],
    "docs/own-code.md": [0.2, np.log(2), 0.1, 0.03, 0.1],
    "docs/trained-elsewhere.md": [0.7, 0.4],
}


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    return SimpleNamespace(folder=folder, demo=follow(TUTORIAL, folder, {})[0])


def test_the_tutorial_ends_in_a_certificate(tutorial):
    found = esbounds.verify(tutorial.folder / "certificates.json")
    assert found["stochastic/zero-one/pac-bayes-kl"].status == "certified"


@pytest.mark.parametrize("page", [page for page in GUIDES if blocks(page)])
def test_a_guide_runs(page, tutorial, tmp_path):
    folder = shutil.copytree(tutorial.folder, tmp_path / "reader")
    names = GIVEN[page](folder) if page in GIVEN else {}
    printed = follow(page, folder, names, tutorial.demo)
    if page in LIMITS:
        bounds = filter(NUMBER.fullmatch, map(str.strip, printed))
        for bound, limit in zip(bounds, LIMITS[page], strict=True):
            assert 0 < float(bound) < limit


@pytest.mark.parametrize("shown", ["bound 0.20, certified\n", "bound 0.10, conditional\n"])
def test_an_output_that_has_drifted_is_caught(shown):
    assert_shows("bound  0.101, certified\n", "bound 0.10, certified\n")
    with pytest.raises(AssertionError):
        assert_shows("bound  0.101, certified\n", shown)
