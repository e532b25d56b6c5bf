import contextlib
import copy
import json
import math
import re
import subprocess
import sys
from decimal import Decimal

import mpmath as mp
import numpy as np
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from row_oracle import betting_margin
from support import FIXTURES, run_command

import esbounds
from esbounds import InputError, VerificationFailed, certify_losses

STORED = FIXTURES / "losses-format-1.json"
UNIT = {"kl": 2.0, "loss_range": (0, 1)}
MOMENT = {"kl": 2.0, "second_moment": 0.5}


def batches(n=240, size=4, passes=2):
    """Losses in [0, 1], which the draw moves as much as the example does."""
    rng, index = np.random.default_rng(0), np.arange(n * passes)
    draw = index // size
    loss = rng.random(len(index))[draw] * rng.random(len(index))
    return {"losses": loss, "example": index % n, "draw": draw}


def write_csv(path, given, separator=","):
    rows = [("loss", "example", "draw"), *zip(*given.values(), strict=True)]
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def bounds_of(result):
    return [c.bound for c in result]


def mean_at_most(values, draw, top, delta):
    blocks = [mp.mpf(values[draw == label].mean()) for label in set(draw)]
    count, mean = len(blocks), mp.fsum(blocks) / len(blocks)
    square = mp.fsum(v * v for v in blocks) / count
    if count == len(values) >= 1000:
        return oracle.bernstein(mean, square, top, count, delta)
    return top * min(1, betting_margin(mean / top, (square - mean**2) / top**2, count, delta))


def radius_about(centre, c, values, draw, d):
    reach = max(centre, 1 - centre)
    u = (values - centre) / reach
    a2, a4 = (mean_at_most(u**p, draw, 1, share * d) for p, share in ((2, 0.02), (4, 0.005)))
    if centre:  # the blocks are taken to vary as much as their members, and u⁴ as much as it can
        m2, m4, count = mp.mpf(np.mean(u**2)), mp.mpf(np.mean(u**4)), len(set(draw))
        a2 = betting_margin(m2, m4 - m2**2, count, 0.02 * d)
        a4 = betting_margin(m4, m4 - m4**2, count, 0.005 * d)
    proxy = reach**2 * (a2 + oracle.betting(a2, a4, a4, c.kl, c.n, 0.125 * d)) / c.n
    return oracle.radius(proxy, c.kl, 0.65 * d, [64**k / c.n**2 for k in range(3)], "sharp")


def bounded_row(c, values, draw, d):
    def moments(mean_share, square_share=0.05):
        pairs = (values, mean_share), (values**2, square_share)
        return [mean_at_most(v, draw, 1, share * d) for v, share in pairs]

    if c.method == "betting":
        a4 = mean_at_most(values**4, draw, 1, 0.005 * d)
        return oracle.betting(*moments(0.2, 0.025), a4, c.kl, c.n, 0.77 * d)
    if c.form == "sharp":
        radii = (radius_about(k / 16, c, values, draw, d / (30 if k else 2)) for k in range(16))
        return moments(0.2)[0] + min(radii)
    if c.method == "unexpected-bernstein":
        return oracle.unexpected_bernstein(*moments(0.2), c.kl, c.n, 0.75 * d)
    if c.method in oracle.CLIPPED_ROWS:
        a1 = mean_at_most(values, draw, 1, 0.25 * d)
        return oracle.CLIPPED_ROWS[c.method](a1, c.kl, c.n, 0.75 * d)
    a1, a2 = moments(0.15)
    if c.method == "efron-stein-y-free":
        proxy = min(1, a2 + oracle.maurer(a2, c.kl, c.n, 0.4 * d)) / c.n
        return a1 + oracle.y_free(proxy, 1 / c.n, c.kl, 0.4 * d)
    if c.form == "printed":
        return a1 + oracle.theorem_5(a2, c.kl, c.n, 0.8 * d)
    proxy = min(1, a2 + oracle.maurer(a2, c.kl, c.n, 0.4 * d)) / c.n
    return a1 + oracle.radius(proxy, c.kl, 0.4 * d, [64**k / c.n**2 for k in range(3)], "tight")


@pytest.mark.parametrize(("size", "methods"), [(20, "all"), (50, None), (1, "catoni")])
def test_rows_of_a_range_match_the_oracle(size, methods):
    given = batches(2000, size)
    values, stretched = given["losses"], given | {"losses": 10 * given["losses"] - 3}
    result = certify_losses(
        **stretched, kl=4.0, loss_range=(-3, 7), delta=0.06, priors_tried=3, methods=methods
    )
    assert len(result) == {"all": 13, None: 3, "catoni": 1}[methods]
    for c in result:
        due = 10 * bounded_row(c, values, given["draw"], 0.02) - 3
        assert due <= c.bound <= due + 1e-8 < 7, c.id
        assert (c.n, c.kl, c.draws, c.status) == (2000, 4.0, 4000 // size, "conditional")
        assert c.empirical == pytest.approx(stretched["losses"].mean())


@pytest.mark.parametrize("size", [4, 60])
def test_rows_of_a_moment_match_the_oracle_at_a_clip_that_ignores_the_losses(size):
    given = batches(size=size)
    zeros = certify_losses(**given | {"losses": np.zeros(480)}, **MOMENT)
    given["losses"][7] = 9.0
    result, b = certify_losses(**given, **MOMENT, methods="all"), zeros[0].inputs["clip"]["value"]
    assert b < 9 and [c.form for c in result] == ["tight", "printed", "sharp"]
    values = np.minimum(given["losses"], b)
    a1 = mean_at_most(values, given["draw"], b, 0.2 * 0.05)
    a2 = mean_at_most(values**2, given["draw"], b**2, 0.05 * 0.05)
    for c in result:
        due = oracle.declared_moment(a1, a2, b, 32, 0.5, 2, 240, 0.0375, c.form, None, "upper")
        assert due <= c.bound <= due * (1 + 1e-8)
        assert c.vacuous == (c.bound >= 0.5**0.5)


@pytest.mark.parametrize(
    ("draws", "limit"),
    [(10, {"loss_range": (0, 1)}), (100, {"loss_range": (0, 1)}), (10, {"second_moment": 0.27})],
)
def test_shared_draws_are_covered_and_counting_each_loss_is_not(draws, limit):
    """Three draws in ten err on 90% of the examples, and the others on none. Q is the prior."""
    rng, example, trials = np.random.default_rng(1), np.arange(10_000), 50
    draw, failures = example * draws // len(example), np.zeros(2)
    methods = "catoni" if "loss_range" in limit else None
    for _ in range(trials):
        loss = (rng.random(draws) < 0.3)[draw] & (rng.random(len(example)) < 0.9)
        for i, labels in enumerate((draw, example)):
            given = {"example": example, "draw": labels, "kl": 0, "methods": methods, **limit}
            # False labels can make a true moment look refuted.
            with contextlib.suppress(*[InputError] * i):
                failures[i] += certify_losses(loss, **given)[0].bound < 0.27
    assert failures[0] <= 0.05 * trials < failures[1] / 2


def test_every_form_of_input_gives_the_same_bounds(tmp_path):
    given = batches(16, 16, 5)
    loss, example, draw = given.values()
    matrix, order = loss.reshape(5, 16).T, np.random.default_rng(0).permutation(80)
    names = [f"image {i}.png" for i in example]
    np.savez(tmp_path / "flat.npz", Loss=loss, example=np.array(names, "S"), draw=draw)
    np.savez(tmp_path / "matrix.npz", loss=matrix, draw=np.arange(5))
    pq.write_table(pa.table({"loss": loss, "example": names, "draw": draw}), tmp_path / "t.parquet")
    respelled = [f"{label}.0" if i % 2 else label for i, label in enumerate(draw)]
    write_csv(tmp_path / "t.csv", given | {"example": names, "draw": respelled}, ";")
    results = [
        certify_losses(**{key: column[order] for key, column in given.items()}, **UNIT),
        certify_losses(list(loss), example=names, draw=draw.tolist(), **UNIT),
        certify_losses(matrix, draw=range(5), **UNIT),
        certify_losses(matrix, draw=draw.reshape(5, 16).T, **UNIT),
        *(certify_losses(path, **UNIT) for path in tmp_path.iterdir()),
    ]
    due = bounds_of(certify_losses(**given, **UNIT))
    for result in results:
        assert (result[0].n, result[0].draws) == (16, 5)
        assert bounds_of(result) == pytest.approx(due, rel=1e-13)


def with_loss(value):
    return {"losses": np.where(np.arange(480) == 17, value, 0.5)}


MATRIX = {"losses": np.zeros((10, 3)), "example": None}
NO_RANGE = {"loss_range": None, "second_moment": 1}
REFUSED = [
    (batches(10, 4, 1), "draw 0 has 4 losses and draw 2 has 2. If that is a short last batch"),
    ({"example": np.arange(480) % 250}, "example 0 has 2 losses and example 230 has 1"),
    ({"draw": np.arange(480) % 240 // 4}, "row 240: example 0 appears a second time under draw 0"),
    (batches(4, 2), "at least 8 examples, and there are 4"),
    (with_loss(np.nan), "row 17: the loss nan is not a usable number"),
    (with_loss(1.5), "row 17: the loss 1.5 is outside the declared range [0.0, 1.0]"),
    (with_loss(-0.1) | NO_RANGE, "row 17: the loss -0.1 is negative"),
    (with_loss(np.inf) | NO_RANGE, "row 17: the loss inf is not a usable number"),
    ({"losses": np.ma.masked_less(np.arange(480), 1)}, "masked"),
    ({"losses": np.zeros((8, 6, 10))}, "a vector or an examples × draws matrix"),
    ({"example": None}, "example is missing"),
    ({"draw": np.arange(480) / 4}, "row 1: the draw is 0.25"),
    ({"draw": ["a"] * 479 + [np.nan]}, "all whole numbers or all text"),
    (MATRIX | {"draw": None}, "draw is missing"),
    (MATRIX | {"draw": range(10)}, "one for each column if the rows are the examples"),
    (MATRIX | {"draw": range(3), "example": range(10)}, "leave example out"),
    (MATRIX | {"draw": range(3), "losses": np.eye(10, 3, 2) * 2}, "row 0, column 2"),
    ({"losses": "t.csv"}, "leave them out"),
    ({"loss_range": None}, "declare one of"),
    ({"second_moment": 1}, "declare one of"),
    ({"loss_range": (1, 0)}, "low < high"),
    ({"kl": -1}, "kl must be"),
    ({"kl": 1e308} | NO_RANGE | {"second_moment": 1e60}, "not finite"),
    ({"delta": 1}, "delta must be"),
    ({"priors_tried": 0}, "priors_tried must be"),
    ({"methods": "catoni,efron-stein-plug-in"}, "methods must be among theorem-5"),
    ({"methods": ["catoni"]} | NO_RANGE, "among efron-stein-declared-moment"),
]


@pytest.mark.parametrize(("change", "message"), REFUSED, ids=[m for _, m in REFUSED])
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        certify_losses(**batches() | UNIT | change)


def test_a_bad_file_exits_2_with_one_message(cli, tmp_path):
    (tmp_path / "no-draw.csv").write_text("loss,example\n0.5,0\n")
    np.savez(tmp_path / "other.npz", x=[1])
    for file, message in [
        (write_csv(tmp_path / "a.csv", batches() | with_loss(np.nan)), "line 19.*Do not drop"),
        (write_csv(tmp_path / "b.csv", batches() | with_loss(2)), "line 19.*outside"),
        (tmp_path / "no-draw.csv", "no column 'draw'"),
        (tmp_path / "other.npz", "one array each of loss"),
        (tmp_path / "absent.csv", "does not exist"),
    ]:
        status, out, err = cli("certify-losses", file, "--kl", 1, "--loss-range", 0, 1)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert re.search(message, err) and "remove the row" not in err


def test_the_table_rounds_up_counts_the_draws_and_says_when_they_are_few(cli, tmp_path):
    def table(size, *limit):
        file = write_csv(tmp_path / "t.csv", batches(size=size))
        status, out, err = cli("certify-losses", file, "--kl", 2, *limit)
        assert status == 0
        return " ".join(out.split()), err

    many, _ = table(1, "--loss-range", 0, 1)
    assert "480 independent weight draws" in many and "few weight draws" not in many
    printed = re.findall(r"(\d\S+) conditional", many)
    for text, c in zip(printed, certify_losses(**batches(size=1), **UNIT), strict=True):
        assert 0 <= Decimal(text) - Decimal(c.bound) < 1e-4
    assert many.count("Declared:") == 3
    assert "few weight draws (4)" in table(120, "--loss-range", -1, 1)[0]
    assert "few weight draws (4)" in table(120, "--second-moment", 1)[0]


@pytest.mark.parametrize(
    "limit",
    [{"loss_range": (0, 1)}, {"loss_range": (-1e9, 1)}, {"second_moment": 2.0}],
    ids=str,
)
def test_extreme_samples_verify(limit, tmp_path):
    for value, size in [(0, 1), (1, 1), (0.1, 8), (1e-170, 2), (1, 200)]:
        given = batches(200, size, 1) | {"losses": np.full(200, value)}
        result = certify_losses(**given, kl=0, methods="all", **limit)
        (tmp_path / "c.json").write_text(result.to_json())
        assert esbounds.verify(tmp_path / "c.json") == result
        assert all(c.bound >= value for c in result)
        if value == 1 and "loss_range" in limit:
            assert all(c.vacuous and c.bound == 1 for c in result)


# The bound does not depend on these, or on most of their values.
FREE = {"trivial", "sample_second_moment", "mean_fourth", "block_mean_eighth"}
FREE |= {"weights_hash", "assumptions"}  # which are only words


def edits(value, path=()):
    """Each leaf, with a value that should not pass for it."""
    if FREE & {*path}:
        return
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from edits(value[key], (*path, key))
    elif {"kl", "mean_square", "block_mean_fourth"} & {*path}:  # lower ones give a lower bound
        yield path, value * 1.1
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield path, value + 1 if isinstance(value, int) else value * 0.9 - 0.001
    elif isinstance(value, str):
        others = {"conditional": "certified", "upper": "lower", "sharp": "printed"}
        yield path, (others | {"betting": "kl"}).get(value, "x")
    elif value is True:
        yield path, False


@pytest.mark.parametrize(
    "limit", [UNIT | {"methods": "unexpected-bernstein"}, MOMENT | {"second_moment": 0.2}], ids=str
)
def test_verify_fails_on_an_edit_of_any_value(limit, tmp_path):
    document = json.loads(certify_losses(**batches(), **limit).to_json())
    del document["certificates"][1:]  # so that no other entry gives the edit away
    del document["certificates"][0]["inputs"]["mean_cube"]  # which these methods do not read
    changes = [*edits(document["certificates"], ("certificates",)), (("losses", "count"), 960)]
    assert len(changes) > 25
    for path, value in changes:
        edited = parent = copy.deepcopy(document)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        (tmp_path / "c.json").write_text(json.dumps(edited))
        try:
            esbounds.verify(tmp_path / "c.json")
        except VerificationFailed:
            continue
        pytest.fail(f"an edit of {path} passed")


def test_verify_fails_on_entries_of_different_samples(tmp_path):
    first, second = (
        json.loads(certify_losses(**batches(size=s), **UNIT).to_json()) for s in (2, 4)
    )
    first["certificates"][0] = second["certificates"][0]
    (tmp_path / "c.json").write_text(json.dumps(first))
    with pytest.raises(VerificationFailed, match="disagree on stochastic's draws"):
        esbounds.verify(tmp_path / "c.json")


def test_the_stored_format_still_verifies(cli):
    assert cli("verify", STORED).status == 0


def test_the_command_prints_json_without_jax(tmp_path):
    script = """
import atexit, sys, esbounds.cli
atexit.register(lambda: "jax" in sys.modules and print("JAX was loaded", file=sys.stderr))
esbounds.cli.main()
"""
    file = write_csv(tmp_path / "t.csv", batches())
    flags = "--kl 2 --loss-range 0 1 --delta 0.1 --priors-tried 2 --methods catoni --json"
    command = [sys.executable, "-c", script, "certify-losses", file, *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    due = certify_losses(file, **UNIT, delta=0.1, priors_tried=2, methods=["catoni"])
    assert (done.stdout, done.stderr) == (due.to_json(), "")


@pytest.mark.parametrize("bits", [1, 4814, 10**6])
def test_a_compressed_model_pays_for_its_code(bits, tmp_path):
    errors = np.arange(50_000) < 19_900
    found = esbounds.certify_losses(errors, zero_one=True, code_bits=bits)
    cost = (bits + 2 * math.log2(bits + 1)) * math.log(2) + math.log(20)
    expected = float(oracle.kl_root(0.398, cost / 50_000))
    assert expected <= found["deterministic/zero-one/occam"].bound <= expected + 1e-5
    assert found[0].status == "conditional" and f"{bits:,} bits" in " ".join(found[0].assumptions)

    path, document = tmp_path / "result.json", json.loads(found.to_json())
    path.write_text(found.to_json())
    assert esbounds.verify(path)[0] == found[0]
    document["certificates"][0]["inputs"]["code_bits"] *= 2
    path.write_text(json.dumps(document))
    if bits < 10**6:
        with pytest.raises(esbounds.VerificationFailed, match="is under"):
            esbounds.verify(path)


def test_a_compressed_model_with_a_declared_moment_and_on_the_command_line(tmp_path):
    np.savez(path := tmp_path / "losses.npz", loss=np.linspace(0, 2, 10_000))
    shown = run_command("certify-losses", path, "--second-moment=2", "--code-bits=100", "--json")
    cost = (100 + 2 * math.log2(101)) * math.log(2) + math.log(20)
    bound = json.loads(shown.out)["certificates"][0]["bound"]
    assert bound == pytest.approx(1 + math.sqrt(2 * 2 * cost / 10_000))
    assert (
        "in place of a kl"
        in run_command("certify-losses", path, "--second-moment=2", "--code-bits=100", "--kl=1").err
    )
