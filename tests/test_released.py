"""What a release stored opens whole: each format-1 fixture, against that release's snapshot."""

import json

import pytest
from released import RECOMPUTED, exported_logits, stored_certificates
from support import FIXTURES

# Written by release 0.3.0 itself, and never to be regenerated.
SNAPSHOT = json.loads((FIXTURES / "snapshot-0.3.0.json").read_text())


def test_the_snapshot_covers_every_fixture():
    fixtures = {path.name for path in FIXTURES.glob("*-format-1*")}
    assert fixtures == SNAPSHOT["stored"].keys() == RECOMPUTED.keys()


@pytest.mark.parametrize("name", RECOMPUTED)
def test_stored_certificates_verify_and_read_as_they_did(name):
    now = {c.id: c for c in stored_certificates(name).every_certificate}
    rows = SNAPSHOT["stored"][name]["rows"]
    assert now.keys() == rows.keys()
    for id_, then in rows.items():
        fields = then["exact"] | then["numbers"]
        assert {key: getattr(now[id_], key) for key in fields} == fields


@pytest.mark.parametrize("name", [name for name in RECOMPUTED if not name.endswith(".json")])
def test_a_stored_run_still_holds_the_same_weights_and_examples(name, tmp_path):
    """Which bounds it gets, and their shares of δ, may change. What they measure may not."""
    rows = SNAPSHOT["recomputed"][name]["rows"]
    pairs = [(c, rows[c.id]) for c in RECOMPUTED[name](tmp_path) if c.id in rows]
    assert pairs
    for now, then in pairs:
        assert (now.weights_hash, now.n) == (then["exact"]["weights_hash"], then["exact"]["n"])
        assert (now.kl or 0) == pytest.approx(then["numbers"].get("kl", 0), rel=1e-3, abs=1e-4)
        # The draws may be other ones.
        assert now.empirical == pytest.approx(then["numbers"]["empirical"], rel=0.05, abs=0.02)


def test_the_export_gives_the_logits_that_it_did():
    assert exported_logits() == pytest.approx(SNAPSHOT["logits"], rel=1e-4, abs=1e-5)
