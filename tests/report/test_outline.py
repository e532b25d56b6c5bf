"""The headline, the default rows, and that every format says the same of every kind of result."""

import csv
import json
import random
import re
from decimal import Decimal

import numpy as np
import pytest
from released import stored_certificates
from support import FIXTURES, ROOT, small_config

import esbounds
from esbounds.certificates.headline import headline_of
from esbounds.common.text import confidence, rounded_up
from esbounds.report.terminal import format_result

DIGITS = ROOT / "checkpoints" / "digits" / "certifications" / "0001.json"
ERRORS, ENTROPY = "stochastic/zero-one/pac-bayes-kl", "stochastic/cross-entropy/efron-stein/tight"
HEADLINES = {
    "run-format-1": [ERRORS, ENTROPY],
    "own-model-format-1": [ERRORS],
    "regressor-format-1": [
        "stochastic/squared/efron-stein/tight",
        "stochastic/absolute/efron-stein-declared-moment/tight",
    ],
    "export-format-1": ["margin-head/zero-one/margin-gaussian"],
    "policy-format-1": ["prior/reward/betting"],
    "evaluation-format-1.json": [
        "policy:good/reward/betting/interval-lower",
        "policy:uniform/reward/betting/interval-lower",
    ],
    "losses-format-1.json": ["stochastic/custom/theorem-5/tight"],
}


@pytest.fixture(scope="module")
def digits():
    return esbounds.verify(DIGITS)


def said(text):
    return " ".join(text.split())


def labels(text):
    return [re.split(r"  +", line)[1] for line in text.splitlines() if re.match(r"  \S", line)]


def renamed(c, method, **changes):
    return c.model_copy(update={"id": c.id.replace(c.method, method), "method": method, **changes})


@pytest.mark.parametrize("name", HEADLINES)
def test_the_headline_is_in_the_json_and_reads_no_bound(name):
    result, rng = stored_certificates(name), random.Random(0)
    assert json.loads(result.to_json())["headline"] == HEADLINES[name]
    for _ in range(20):
        moved = [
            c.model_copy(update={"bound": rng.random(), "vacuous": rng.random() < 0.5})
            for c in result
        ]
        assert headline_of(moved) == HEADLINES[name]


def test_best_leads_on_the_error_rate_and_corollary_1_on_the_cross_entropy(digits):
    entropy = ENTROPY.replace("tight", "sharp")
    best = [renamed(digits[name], "best") for name in (ERRORS, entropy)]
    assert headline_of([*best, *digits]) == ["stochastic/zero-one/best", entropy]


def test_an_estimate_never_leads_and_a_users_bound_only_alone(digits):
    own = renamed(digits[ERRORS], "custom:split-kl", inputs={"own_method": {}})
    estimates = [c for c in digits if c.status == "estimate"]
    assert headline_of([own, digits["prior/zero-one/hold-out"]]) == ["prior/zero-one/hold-out"]
    assert headline_of([*estimates, own]) == [own.id]
    text = format_result(digits.model_copy(update={"certificates": estimates}))
    assert "Nothing is guaranteed" in text and labels(text) == ["efron-stein-plug-in"]


def test_the_default_rows_show_where_efron_stein_loses(data, tmp_path):
    run = esbounds.train(data, small_config({"certify.methods": None}), out=tmp_path / "run")
    found, rivals = esbounds.certify(run, data), ["pac-bayes-kl", "betting", "prior: hold-out"]
    assert labels(text := format_result(found)) == [
        *("theorem-5, sharp", *rivals),
        *("prior-mean: hold-out", "margin-head: margin-gaussian", "single-draw"),
        *("efron-stein, sharp", *rivals),
    ]
    assert text.count("Guarantee: with 95% confidence") == 2 and "chances add up" in said(text)
    assert f"{found.test_errors['stochastic']:.4f} for the stochastic network" in said(text)
    every = esbounds.certify(run, data, methods="all")
    assert [c.bound for c in found] == [every[c.id].bound for c in found]


def test_the_terminal_shows_every_caveat():
    result = stored_certificates("regressor-format-1").model_copy(update={"number": 3})
    shown = labels(text := format_result(result))
    assert "best of 3" in shown
    assert sum(" end" in label for label in shown) == sum("/interval-" in c.id for c in result)
    assert "absolute error of at most 94.46 on new" in said(text)
    for caveat in ("Declared: every target", "at most 8000.0", "is vacuous", "certified 3 times"):
        assert caveat in said(text)


def test_the_terminal_rounds_up_and_calls_vacuous_bounds_so(digits):
    lines = [line for line in format_result(digits).splitlines() if re.match(r"  \S", line)]
    assert {c.vacuous for c in digits} == {True, False}
    for c, line in zip(sorted(digits, key=lambda c: c.loss != "zero-one"), lines, strict=True):
        assert 0 <= Decimal(re.findall(r"\d+\.\d{4}", line)[3]) - Decimal(c.bound) < 1e-4
        assert ("vacuous" in line) == c.vacuous


def test_a_runs_name_stays_text(digits):
    identity = digits.run.model_copy(update={"name": "[red]x[/] :cat: \x1b[2J"})
    text = format_result(digits.model_copy(update={"run": identity}), is_latest=False)
    assert text.count(r"[red]x[/] :cat: \x1b[2J") == 2 and "\x1b" not in text


@pytest.mark.parametrize("name", ["regressor-format-1", "evaluation-format-1.json"])
def test_a_result_prints_its_table_with_its_declarations(name):
    result = stored_certificates(name)
    text, page = str(result), result._repr_html_()
    assert text == repr(result) and len(text) < len(format_result(result))
    assert labels(text) == labels(format_result(result))
    cells = [re.findall(r">([^<]*)</td>", row) for row in page.split("<tr>") if "<td" in row]
    assert [[cell.strip() for cell in row] for row in cells] == [
        re.split(r"  +", line)[1:] for line in text.splitlines() if re.match(r"  \S", line)
    ]
    assert "Declared: every" in text and "Declared: every" in page
    assert not re.search("<style|<script|<link", page)


def test_a_name_stays_text_in_a_notebook(digits):
    identity = digits.run.model_copy(update={"name": "<b>$x$</b>"})
    page = digits.model_copy(update={"run": identity})._repr_html_()
    assert "&lt;b&gt;$x$" in page and "<b>" not in page and "mathjax_ignore" in page


def test_a_certificate_prints_one_line_that_is_rounded_outward(digits):
    c = digits[ERRORS].model_copy(update={"bound": 0.12341})
    assert str(c) == repr(c) == f"Certificate({ERRORS} <= 0.1235, certified, delta = 0.05, n = 750)"
    assert " >= 0.1234, " in str(c.model_copy(update={"side": "lower"}))
    assert " ~ 0.2224, estimate" in str(
        digits["stochastic/cross-entropy/efron-stein-plug-in/tight"]
    )


def test_to_table_has_every_digit_of_every_certificate(digits):
    rows = digits.to_table().to_pylist()
    assert [(x["id"], x["bound"], x["status"], x["vacuous"], x["kl"]) for x in rows] == [
        (c.id, c.bound, c.status, c.vacuous, c.kl) for c in digits
    ]
    assert {row["id"] for row in rows if row["headline"]} == set(digits.headline)
    # A column that is all null keeps its type, so that tables can be joined.
    assert (
        stored_certificates("evaluation-format-1.json").to_table().schema
        == digits.to_table().schema
    )


def test_printed_numbers_never_overstate():
    assert (confidence(0.035), confidence(1e-12)) == ("96.5%", "99.9999999999%")
    assert str(rounded_up(0.12340001)) == "0.1235"


def in_every_format(file, folder):
    """The text of each file format, without Markdown's and LaTeX's escapes, and the CSV's lines."""
    texts = {
        suffix: esbounds.write_report(file, folder / f"out.{suffix}").read_text("utf-8")
        for suffix in ("html", "md", "tex", "csv")
    }
    lines = list(csv.DictReader(texts.pop("csv").splitlines()))
    return [said(t.replace("\\", "").replace("&#39;", "'")) for t in texts.values()], lines


def linear():
    x = np.random.default_rng(0).choice([-1.0, 1.0], size=(2000, 3))
    return esbounds.certify_linear([5, 0, 0], x, x[:, 0])


KINDS = {
    "regression": lambda: stored_certificates("regressor-format-1"),
    "policy": lambda: stored_certificates("policy-format-1"),
    "evaluation": lambda: stored_certificates("evaluation-format-1.json"),
    "losses": lambda: stored_certificates("losses-format-1.json"),
    "linear": linear,
    "gibbs": lambda: esbounds.certify_gibbs(np.arange(1000) < np.array([[100], [110], [300]])),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_same_headline(kind, tmp_path):
    (file := tmp_path / "saved.json").write_text(KINDS[kind]().to_json())
    result = esbounds.verify(file)
    texts, lines = in_every_format(file, tmp_path)
    leading = {line["id"]: line["bound"] for line in lines if line["headline"] == "1"}
    assert list(leading) == result.headline != []
    guarantees = re.findall(r"Guarantee.*?\.(?= )", said(format_result(result)))
    claimed = re.findall(r"at (?:most|least) (-?[\d.]*\d)(%?)", " ".join(guarantees))
    assert [Decimal(x) / (100 if percent else 1) for x, percent in claimed] == [
        Decimal(bound) for bound in leading.values()
    ]
    assert all(sentence in text for sentence in guarantees for text in texts)
    if kind in ("losses", "linear", "gibbs"):  # which have no run
        assert esbounds.write_report(file, tmp_path / "out.pdf").read_bytes().startswith(b"%PDF")


def hoeffding(risk, kl, n, delta):
    return risk + (kl - np.log(delta) + 1 / 8) / n**0.5


def test_a_users_bound_is_shown_as_one_that_was_not_recomputed(run, data, cli, tmp_path):
    shares = {"monte-carlo-risk": 0.2, "hoeffding": 0.8}
    own = esbounds.Method("hoeffding", {"risk": lambda x: x}, shares, hoeffding, losses="bounded")
    result = esbounds.certify(run, data, methods=[own, "pac-bayes-kl"])
    shown = format_result(result)
    assert labels(shown)[:2] == ["pac-bayes-kl", "the user's own hoeffding"]
    texts, lines = in_every_format(run.path, tmp_path)
    notes = next(line["notes"] for line in lines if "hoeffding" in line["id"])
    for text in (said(shown), *texts, notes):
        assert "cannot recompute the bound of the user's own hoeffding" in text
    assert "Each bound was recomputed" not in texts[0]
    (file := tmp_path / "saved.json").write_text(result.to_json())
    *checked, total, _ = cli("verify", file).out.splitlines()
    for c, line in zip(result, checked, strict=True):
        is_own = "hoeffding" in c.id
        assert ("checked the ledger, but could not" in line, line[:2] != "ok") == (is_own, is_own)
    assert total.startswith("4 of 6 entries follow")


def test_the_released_csv_columns_stay(tmp_path):
    def columns(**options):
        path = esbounds.write_report(FIXTURES / "run-format-1", tmp_path / "out.csv", **options)
        return " ".join(next(csv.reader(path.read_text().splitlines())))

    assert columns().startswith(
        "run certifications id predictor loss method form side bound status test_error empirical "
        "monte_carlo complexity delta delta_spent n kl draws assumptions notes"
    )
    assert columns(all=True, group_by="train.seed").startswith(
        "group_by group id predictor loss method form runs side delta mean sd least greatest "
        "test_mean test_sd status assumptions notes"
    )
