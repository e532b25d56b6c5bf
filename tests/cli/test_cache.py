import os
import subprocess
import sys

import pytest

from esbounds.cli.cache import keep_compiled_programs

FOLDER = "JAX_COMPILATION_CACHE_DIR"


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home" / "cache"))
    return tmp_path / "home"


def test_a_second_process_finds_the_first_ones_program(home):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    keep_compiled_programs(environment)
    code = (
        "import jax; jax.monitoring.register_event_listener(lambda name, **_: print(name));"
        "jax.jit(lambda x: x + 1)(1.0)"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        for _ in range(2)
    )
    assert "cache_hits" not in first and "cache_hits" in second
    assert environment[FOLDER].startswith(str(home))


@pytest.mark.parametrize("given", [{FOLDER: "mine"}, {"JAX_ENABLE_COMPILATION_CACHE": "false"}])
def test_a_users_own_setting_stands(given, home):
    keep_compiled_programs(environment := dict(given))
    assert environment == given and not home.exists()


def test_a_home_that_cannot_be_written_means_no_cache(home):
    home.write_text("a file, not a folder")
    keep_compiled_programs(environment := {})
    assert environment == {}


def test_a_job_has_no_cache_unless_its_user_names_one(home):
    for given in [{"ESBOUNDS_DISTRIBUTED": "slurm"}, {"ESBOUNDS_DISTRIBUTED": "auto", FOLDER: "a"}]:
        keep_compiled_programs(environment := dict(given))
        assert environment == given and not home.exists()
