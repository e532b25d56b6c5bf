import pytest
from support import ROOT

from esbounds import Config, InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[train]\nepoch = 3", "did you mean 'train.epochs'"),
        ("[trian]\nepochs = 3", "did you mean 'train'"),
        ("priors_tried = 3", "did you mean 'prior.priors_tried'"),
        ("[certify]\ndelta = 1.0", "certify.delta should be less than 1"),
        ("[certify]\ndelta = nan", "certify.delta should be a finite"),
        ("[prior]\nfraction = 1", "prior.fraction should be less than 1"),
        ("[prior]\nepochs = true", "prior.epochs should be a number"),
        ("[model]\nname = 'resnet'", "model.name should be 'mlp', 'cnn', 'linear' or 'own'"),
        ("[prior]\nepochs = 0", "prior.epochs should be at least 1"),
        ("[prior]\nresamples = 3\nfraction = 0", "prior.fraction must not be 0"),
        ("[model\n", "malformed"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Config.from_toml(tmp_path / "bad.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(tmp_path, encoding):
    (tmp_path / "c.toml").write_bytes("# δ\r\n[certify]\r\ndelta = 0.01\r\n".encode(encoding))
    assert Config.from_toml(tmp_path / "c.toml").certify.delta == 0.01


def test_corollary_1_names_the_default_objective():
    assert Config(train={"objective": "corollary-1"}).train == Config().train


def test_the_experiments_configs_load():
    deltas = {p.stem: Config.from_toml(p).certify.delta for p in ROOT.glob("experiments/*/*.toml")}
    assert deltas.pop("transfer-ag-news") == 0.05  # it has the defaults
    assert set(deltas.values()) == {0.035}


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    keys = [f"{table}.{key}" for table, keys in Config().model_dump().items() for key in keys]
    assert [key for key in keys if f"`{key}`" not in manual] == []
