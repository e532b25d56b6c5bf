"""What holds whether or not PyTorch is installed."""

import subprocess
import sys

import pytest
from support import FIXTURES, small_config

import esbounds
from esbounds import InputError


def test_the_error_says_how_to_install_the_extra(data, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "esbounds.models.backbones.pretrained", raising=False)
    data = esbounds.Dataset(data.x[..., None], data.y)
    with pytest.raises(InputError, match=r"esbounds\[backbones\].*pip install"):
        esbounds.train(data, out=tmp_path / "run", backbone="any", declare="unseen")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("declare", [None, "initial"])
def test_a_backbone_needs_the_declaration(data, tmp_path, declare):
    with pytest.raises(InputError, match="never saw these examples"):
        esbounds.train(data, small_config(), out=tmp_path / "run", backbone="any", declare=declare)


def test_the_core_never_imports_pytorch():
    code = f"""
import sys
import esbounds
esbounds.train, esbounds.certify, esbounds.export
run = esbounds.load_run({str(FIXTURES / "table-format-1")!r})
print(run.kind, "esbounds.models.backbones.pretrained" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.stdout.strip() == "classifier False", done.stderr
