"""Release 0.3.0's ids, keys and bounds for every format-1 fixture. Later ones may only add."""

import copy
import json

import pytest
from released import RECOMPUTED, exported_logits, integrated, stored_certificates, summary
from support import FIXTURES

# Written by the release itself, and never to be regenerated.
SNAPSHOT = json.loads((FIXTURES / "snapshot-0.3.0.json").read_text())
# Float32 sums and normal draws differ a little between processors and JAX versions.
MEASURED = {"rel": 1e-3, "abs": 1e-4}


def assert_keeps(now, then, **tolerance):
    assert set(now["keys"]) >= set(then["keys"])
    assert [name for name in now["rows"] if name in then["rows"]] == list(then["rows"])
    for name, old in then["rows"].items():
        new = now["rows"][name]
        assert set(new["inputs"].split()) >= set(old["inputs"].split()), name
        assert new["exact"] == old["exact"], name
        assert new["numbers"] == pytest.approx(old["numbers"], **tolerance), name


def corrected(then):
    """The release gave a policy's upper end 1 − the estimate of 1 − R, and not that of R."""
    rows = copy.deepcopy(then["rows"])
    for name, row in rows.items():
        if "/reward/" in name and name.endswith("/interval-upper"):
            lower = rows[name.replace("-upper", "-lower")]
            row["numbers"]["empirical"] = lower["numbers"]["empirical"]
    # A regression's single draw now has a certificate, and so no reason for lacking one.
    return then | {"rows": rows, "keys": set(then["keys"]) - {"omitted.single-draw"}}


def test_the_snapshot_covers_every_fixture():
    fixtures = {path.name for path in FIXTURES.glob("*-format-1*")}
    assert fixtures == SNAPSHOT["stored"].keys() == SNAPSHOT["recomputed"].keys()


@pytest.mark.parametrize("name", RECOMPUTED)
def test_stored_certificates_verify_and_read_as_they_did(name):
    assert_keeps(summary(stored_certificates(name)), SNAPSHOT["stored"][name], rel=0, abs=0)


@pytest.mark.parametrize("name", RECOMPUTED)
def test_a_fixture_certifies_as_it_did(name, tmp_path):
    then = SNAPSHOT["recomputed"][name]
    # That model's layer now has its output sampled, which has the same law but other noise. Its
    # hold-out counts one draw of 200 examples, so a single error is 0.005.
    tolerance = {"rel": 0.02, "abs": 0.01} if name == "own-model-format-1" else MEASURED
    assert_keeps(summary(RECOMPUTED[name](tmp_path)), corrected(then), **tolerance)


@pytest.mark.parametrize("name", ["head-format-1", "linear-format-1", "own-model-format-1"])
def test_quadrature_keeps_every_id_and_key_and_loosens_no_posteriors_bound(name, tmp_path):
    now, then = summary(integrated(name, tmp_path))["rows"], SNAPSHOT["recomputed"][name]["rows"]
    rows = [id_ for id_ in now.keys() & then.keys() if id_.startswith("stochastic/zero-one")]
    assert rows
    for id_ in rows:
        assert set(now[id_]["inputs"].split()) >= set(then[id_]["inputs"].split())
        if now[id_]["exact"]["status"] != "estimate" and now[id_]["exact"]["side"] == "upper":
            assert now[id_]["numbers"]["bound"] <= then[id_]["numbers"]["bound"]


def test_the_export_gives_the_logits_that_it_did():
    assert exported_logits() == pytest.approx(SNAPSHOT["logits"], rel=1e-4, abs=1e-5)
