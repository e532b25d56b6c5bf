import base64
import csv
import json
import math
import re
import shutil
import subprocess
import sys
from fractions import Fraction
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.text import Text
from row_oracle import expected_bound
from support import FIXTURES, ROOT

import esbounds
from esbounds import offpolicy
from esbounds.certificates.claim import issue
from esbounds.certificates.policies.bounds import PosteriorClippedNormaliser, SampledProxy
from esbounds.certificates.policies.claim import Estimand, PolicyClaim, PolicyInputs
from esbounds.certificates.results import Certification
from esbounds.common.documents import hash_json
from esbounds.offpolicy.evaluation import selection_of
from esbounds.report.document import curves

DIGITS = ROOT / "checkpoints" / "digits"
OLD, LINEAR, REGRESSOR = (FIXTURES / f"{name}-format-1" for name in ("run", "linear", "regressor"))
FIRST = "certifications/0001.json"
ERRORS = "stochastic/zero-one/pac-bayes-kl"
NAME = r"""=1+1 <b>&amp; $\nope{$ *a* _b_ [c](d) |`e` 5% #~^ "f" --g www.h.test"""


class Page(HTMLParser):
    """The tags, the text, the table rows and the figures' text of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.rows, self.cell = [], "", [], None
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append((dict(attributes).get("data-id"), []))
        if tag in ("td", "th"):
            self.cell = ""

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[-1][1].append(" ".join(self.cell.split()))
            self.cell = None

    def handle_data(self, data):
        self.text += data
        self.cell = None if self.cell is None else self.cell + data

    @property
    def figures(self):
        images = {a["alt"]: a["src"].split(",")[1] for tag, a in self.tags if tag == "img"}
        drawn = {alt: ElementTree.fromstring(base64.b64decode(s)) for alt, s in images.items()}
        return {alt: " ".join(t.text for t in s.findall(".//{*}text")) for alt, s in drawn.items()}


@pytest.fixture
def report(tmp_path):
    def read(runs, suffix, **options):
        text = esbounds.write_report(runs, tmp_path / f"out.{suffix}", **options).read_text("utf-8")
        if suffix == "csv":
            return list(csv.DictReader(text.splitlines()))
        if suffix == "md":
            return Page(MarkdownIt().enable(["table", "strikethrough"]).render(text))
        return Page(text) if suffix == "html" else text

    return read


def saved(run):
    return json.loads((run / FIRST).read_text())


def copied(run, to, config=None, **changes):
    """Without the weights, which a report must not need."""
    shutil.copytree(run, to, ignore=shutil.ignore_patterns("arrays", "split.json"))
    manifest = json.loads((to / "run.json").read_text()) | changes
    for key, value in (config or {}).items():
        table, name = key.split(".")
        manifest["config"].setdefault(table, {})[name] = value
    del manifest["checksum"]
    (to / "run.json").write_text(json.dumps(manifest | {"checksum": hash_json(manifest)}))
    return to


def loosened(run, by, /, to=FIRST, **changes):
    """A looser bound still verifies."""
    document = saved(run) | changes
    next(c for c in document["certificates"] if c["id"] == ERRORS)["bound"] += by
    (run / to).write_text(json.dumps(document))
    return run


def assert_outward(printed, c):
    gap = (Fraction(printed) - Fraction(c["bound"])) * (1 if c["side"] == "upper" else -1)
    assert 0 <= gap < Fraction(1, 10 ** len(printed.partition(".")[2])), c["id"]


def marks(c):
    return [c["status"], *["vacuous"] * c["vacuous"]]


def a_log(**given):
    action = np.arange(1000) % 2
    return offpolicy.Log(action=action, behaviour=[0.5, 0.5], **({"reward": action} | given))


@pytest.fixture
def policy_run(tmp_path):
    """From made-up measurements, since learning takes seconds."""
    run, log = copied(OLD, tmp_path / "learnt", kind="policy", history={}), a_log()
    document = saved(run) | {"format": 2, "test_errors": None, "test_examples": None}
    claim = PosteriorClippedNormaliser(
        rows=1000,
        estimate=0.9,
        kl=2.0,
        draws=5000,
        estimate_square=0.82,
        proxy_by_log=SampledProxy(mean=0.002, ceiling=0.02, draws=5000),
        proxy_by_row=SampledProxy(mean=0.002, ceiling=1.0, draws=1000),
        y_grid_ratio=4.0,
    )
    own = Estimand(
        "policy", document["run"]["posterior_hash"], PolicyInputs.of(log._units, "policy", 1)
    )
    document["certificates"] = [issue(PolicyClaim(own, claim), 0.05)]
    selected = PolicyClaim(own._replace(role="selected"), claim)
    document["selection"] = selection_of(issue(selected, 0.05), log)
    (run / FIRST).write_text(Certification(**document).to_json())
    return run


def test_the_page(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(DIGITS, tmp_path / "digits")
    before = {path: path.is_file() and path.read_bytes() for path in run.rglob("*")}
    assert cli("report", run) == (0, "Wrote report.html.\n", "")
    assert {path: path.is_file() and path.read_bytes() for path in run.rglob("*")} == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["digits", "report.html"]
    html = (tmp_path / "report.html").read_text("utf-8")
    page, document = Page(html), saved(run)
    rows = dict(page.rows)
    for c in document["certificates"]:
        _, bound, status, test, _, *parts = rows[c["id"]]
        relation, printed = bound.split()
        assert_outward(printed, c)
        assert (relation, status.split()) == ("≈" if c["status"] == "estimate" else "≤", marks(c))
        assert parts == [f"{c[k]:.4f}" for k in ("empirical", "monte_carlo_slack", "complexity")]
        error = c["loss"] == "zero-one" and document["test_errors"].get(c["predictor"])
        assert test == (f"{error:.4f}" if error else "")
        assert all(sentence in page.text for sentence in c["assumptions"])
    # The headline is not the least row, which is 0.0377.
    assert "Error rate ≤ 0.0571 certified pac-bayes-kl Cross-entropy ≤ 0.3968" in page.text
    shares = "monte-carlo-mean 0.01; monte-carlo-square 0.0025; second-moment 0.005; radius 0.0325"
    assert [shares, "0.05", "0.05"] in [cells[2:] for _, cells in page.rows]
    figures = page.figures
    assert "efron-stein, tight ≤ 0.5331" in figures["Cross-entropy against y"]
    assert "not paid for" in figures["Error rate against y"]
    assert "≤ 0.9981 (vacuous)" in figures["Error rate against γ"]
    assert {"The prior", "The posterior", "The margin head"} < figures.keys()
    links = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert all(link.startswith("data:") for link in links)
    assert not re.search(r"<script|url\(|@import|https?:", html)


@pytest.mark.parametrize("run", [DIGITS, OLD, LINEAR, REGRESSOR], ids=lambda run: run.name)
def test_every_table_rounds_outward_and_keeps_the_marks(report, run):
    by_id = {c["id"]: c for c in saved(run)["certificates"]}
    rows, markdown, latex = (report(run, suffix) for suffix in ("csv", "md", "tex"))
    assert sorted(row["id"] for row in rows) == sorted(by_id)
    for row in rows:
        c = by_id[row["id"]]
        assert_outward(row["bound"], c)
        assert row["status"].split(", ") == marks(c)
        assert (row["assumptions"], row["n"]) == (" ".join(c["assumptions"]), str(c["n"]))
        shares = dict(pair.split() for pair in row["delta_spent"].split("; "))
        assert {k: float(v) for k, v in shares.items()} == pytest.approx(c["delta_spent"], rel=1e-3)
        for sentence in c["assumptions"]:
            assert sentence in markdown.text
            assert sentence in latex.replace("{[}", "[").replace("{]}", "]")
    due = [[row["side"], row["bound"], row["status"]] for row in rows]
    in_latex = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines()]
    for table in ([cells for _, cells in markdown.rows], in_latex):
        assert [cells[1:4] for cells in table if cells[1:2] in (["upper"], ["lower"])] == due


@pytest.mark.parametrize(
    ("run", "which"),
    [
        (DIGITS, "zero-one/theorem-5/tight"),
        (REGRESSOR, "squared/efron-stein/printed"),
        (REGRESSOR, "absolute/efron-stein-declared-moment/tight"),
    ],
)
def test_the_curve_against_y_pays_for_the_whole_grid_at_each_point(run, which):
    c = esbounds.verify(run / FIRST)[f"stochastic/{which}"]
    curve, grid = curves.against_y(c), c.inputs["y_grid"]
    assert list(curve.paid) == grid
    assert curve.paid[curve.chosen] == min(curve.paid.values()) == pytest.approx(c.bound)
    spent = c.delta_spent | {"radius": c.delta_spent["radius"] / len(grid)}
    for y, bound in [(grid[1], curve.paid[grid[1]]), min(curve.unpaid.items())]:
        alone = c.model_copy(update={"inputs": c.inputs | {"y_grid": [y]}, "delta_spent": spent})
        assert bound == pytest.approx(float(expected_bound(alone)), rel=1e-7)


@pytest.mark.parametrize("form", ["tight", "printed"])
def test_the_curve_against_gamma(form):
    c = esbounds.verify(LINEAR / FIRST)[f"margin-head/zero-one/margin-cube/{form}"]
    curve, grid = curves.against_gamma(c), c.inputs["gamma_grid"]
    assert (curve.chosen, curve.unpaid) == (c.inputs["gamma"], {})
    for index in (4, 12, 20):
        kl = c.inputs["kls"][index] if form == "tight" else None
        moved = c.model_copy(update={"inputs": c.inputs | {"gamma": grid[index]}, "kl": kl})
        assert curve.paid[grid[index]] == pytest.approx(float(expected_bound(moved)), rel=1e-7)


def test_a_curve_that_misses_its_certificate_is_not_drawn():
    c = esbounds.verify(OLD / FIRST)["stochastic/cross-entropy/efron-stein/tight"]
    assert curves.against_y(c)
    assert not curves.against_y(c.model_copy(update={"bound": c.bound * 1.1}))


def test_it_shows_the_latest_certification_and_counts_deleted_ones(report, tmp_path):
    run = copied(OLD, tmp_path / "run")
    loosened(run, 0.05, "certifications/9999.json", number=9999)
    loosened(run, 0.1, "certifications/10000.json", number=10000)
    row = next(row for row in report(run, "csv") if row["id"] == ERRORS)
    assert (row["bound"], row["certifications"]) == ("0.3081", "10000")
    assert "certified 10000 times, and this is the latest" in report(run, "md").text


def test_a_bound_that_does_not_hold_is_never_shown(cli, tmp_path):
    run = loosened(copied(OLD, tmp_path / "run"), -0.01, "certifications/0002.json", number=2)
    status, out, err = cli("report", run, "--out", tmp_path / "out.html")
    assert (status, out, ERRORS in err) == (1, "", True)
    assert not (tmp_path / "out.html").exists()


def test_groups(report, tmp_path):
    runs = [
        loosened(copied(OLD, tmp_path / f"{objective[0]}{seed}" / "run", config, history={}), by)
        for objective, seed, by in [
            ("catoni", 0, 0),
            ("betting", 0, 0.3),
            ("catoni", 1, 0.01),
            ("catoni", 2, 0.05),
        ]
        for config in [{"train.objective": objective, "train.seed": seed}]
    ]
    bounds = np.array([0, 0.01, 0.05]) + esbounds.verify(OLD / FIRST)[ERRORS].bound
    rows = report(runs, "csv", all=True, group_by="train.objective")
    a, b = (row for row in rows if row["id"] == ERRORS)
    for column, value in {"mean": bounds.mean(), "least": bounds[0], "greatest": bounds[2]}.items():
        assert a[column] == f"{math.ceil(value * 1e4) / 1e4:.4f}"
    assert (a["group"], a["runs"], a["sd"]) == ("catoni", "3", f"{bounds.std(ddof=1):.4f}")
    assert (b["group"], b["runs"], b["sd"], b["test_mean"]) == ("betting", "1", "", "0.1153")
    assert {row["status"] for row in rows} == {"not a certificate", "not a certificate, estimate"}
    assert "have the same weights" in a["notes"]
    assert "also differ" not in a["notes"]
    page = report(runs[:3:2], "html", all=True, group_by="train.objective,model.name")
    assert "train.objective, model.name = catoni, cnn: c0/run, c1/run" in page.text
    assert "A mean over runs is not a certificate" in page.text
    assert ["pac-bayes-kl", "catoni, cnn", "2", "upper", "0.05", "0.2131"] in [
        cells[:6] for _, cells in page.rows
    ]


def test_a_group_says_what_else_differs_and_keeps_its_runs_marks(report, tmp_path):
    bare = copied(OLD, tmp_path / "bare")
    shutil.rmtree(bare / "certifications")
    rows = report([DIGITS, LINEAR, REGRESSOR, bare], "csv", all=True, group_by="certify.delta")
    by_id = {row["id"]: row for row in rows}
    mixed = by_id["stochastic/cross-entropy/efron-stein/tight"]
    assert (mixed["runs"], mixed["status"]) == ("2", "not a certificate, 1 vacuous")
    assert re.search(
        "also differ in data.source.*model.name.*Of bare: .* no certif", mixed["notes"]
    )
    assert by_id["stochastic/squared/catoni"]["status"] == "not a certificate, conditional"
    assert "Declared: every target" in by_id["stochastic/squared/catoni"]["assumptions"]


def seeded(folder, seed, by=0.0, **config):
    """A copy of one run, as if it had been trained with this seed and these settings."""
    config = {key.replace("__", "."): value for key, value in config.items()}
    return loosened(copied(OLD, folder, {"train.seed": seed, **config}, history={}), by)


@pytest.fixture
def six(tmp_path):
    return [
        seeded(
            tmp_path / f"{objective}{seed}", seed, by + 0.01 * seed**2, train__objective=objective
        )
        for objective, by in (("catoni", 0.00001), ("betting", 0.1))
        for seed in range(3)
    ]


def pdf_pages(path):
    return len(re.findall(rb"/Type /Page\b", path.read_bytes()))


def test_several_runs_give_one_table_in_every_format(report, six, cli, tmp_path):
    bounds = [esbounds.verify(run / FIRST)[ERRORS].bound for run in six]
    due = [
        (f"{math.ceil(np.mean(own) * 1e4) / 1e4:.4f}", f"{np.std(own, ddof=1):.4f}")
        for own in (bounds[:3], bounds[3:])
    ]
    lines = report(six, "csv")
    assert [(line[f"{ERRORS} mean"], line[f"{ERRORS} sd"]) for line in lines] == due
    assert [(x["train.objective"], x["seeds"], x["delta"], x["n"]) for x in lines] == [
        (objective, "3", "0.05", "750") for objective in ("catoni", "betting")
    ]
    page, markdown, latex = (report(six, suffix) for suffix in ("html", "md", "tex"))
    assert page.rows[1][1][:2] == ["Efron-Stein (tight)", "PAC-Bayes-kl"]
    for parsed in (page, markdown):
        assert [tag for tag, _ in parsed.tags].count("table") == 1
        assert [cells[2] for _, cells in parsed.rows[-2:]] == [" ± ".join(own) for own in due]
        assert parsed.text.count("δ = 0.05") == parsed.text.count("n = 750") == 1
    assert latex.count(r"\begin{tabular}") == latex.count(r"\caption") == 1
    assert all(f"& {mean} &" in latex and rf"$\pm$\,{sd}" in latex for mean, sd in due)
    for text in (page.text, markdown.text, latex, lines[0]["notes"]):
        assert "A mean over seeds is not itself a certificate" in text
    assert pdf_pages(esbounds.write_report(six, tmp_path / "out.pdf")) == 2
    assert cli("report", *six, "--all", "--out", tmp_path / "all.tex").status == 0
    assert (tmp_path / "all.tex").read_text().count(r"The $\delta$ ledger") == 6


def test_only_runs_that_differ_in_their_seeds_alone_share_a_row(report, tmp_path):
    def rows(*others, **options):
        return [line["runs"] for line in report([first, *others], "csv", **options)]

    first, second = seeded(tmp_path / "a", 0), seeded(tmp_path / "b", 1)
    assert rows(second) == ["a, b"]
    assert rows(second, group_by="train.seed") == ["a", "b"]
    assert rows(seeded(tmp_path / "c", 1, train__epochs=77), group_by="model.name") == ["a", "c"]
    assert rows(seeded(tmp_path / "copy", 0)) == ["a", "copy"]
    own = copied(OLD, tmp_path / "own", {"train.seed": 1}, recipe={"objective": "mine"})
    assert rows(own) == ["a", "own"]
    assert [cells[0] for _, cells in report([first, own], "md").rows] == ["runs", "a", "own"]
    assert len(rows(second / FIRST)) == 2

    data = json.loads((OLD / "run.json").read_text())["data"] | {"fingerprint": "f" * 64}
    other = copied(OLD, tmp_path / "other", {"train.seed": 1}, data=data)
    loosened(other, 0, run=saved(OLD)["run"] | {"data_fingerprint": "f" * 64})
    assert rows(other) == ["a", "other"]


def test_delta_and_n_are_columns_only_if_they_differ(report, tmp_path):
    first, second = seeded(tmp_path / "a", 0), seeded(tmp_path / "b", 1)
    # As after certify --delta 0.1, which leaves the run's config alone.
    loosened(second, 0, certificates=[c | {"delta": 0.1} for c in saved(OLD)["certificates"]])
    table = report([first, second], "md")
    assert [cells[0] for _, cells in table.rows] == ["δ", "0.05", "0.1"]
    assert "δ = " not in table.text and "n = 750" in table.text
    table = report([first, REGRESSOR], "md")
    assert [cells[1] for _, cells in table.rows] == ["n", "750", "200"]
    assert "δ = 0.05" in table.text and "n = " not in table.text


def test_the_one_table_keeps_marks_declarations_and_warnings(report, tmp_path):
    fine, vacuous, bare = (seeded(tmp_path / name, at) for at, name in enumerate("abc"))
    document = saved(vacuous) | {"number": 2}
    next(c for c in document["certificates"] if c["id"] == ERRORS).update(bound=0.95, vacuous=True)
    (vacuous / "certifications/0002.json").write_text(json.dumps(document))
    shutil.rmtree(bare / "certifications")
    runs = [fine, vacuous, bare, REGRESSOR]
    lines, markdown, latex = (report(runs, suffix) for suffix in ("csv", "md", "tex"))
    assert (lines[0]["runs"], lines[0][f"{ERRORS} marks"]) == ("a, b", "vacuous")
    assert lines[1]["stochastic/squared/efron-stein/tight marks"] == "conditional"
    assert not any("plug-in" in key or "interval" in key for key in lines[0])
    assert {"12678†", "94.46†‡"} < {*markdown.rows[-1][1]}
    assert r"94.46\textsuperscript{$\dagger$$\ddagger$}" in latex
    for text in (lines[0]["notes"], markdown.text, latex, report(runs, "html").text):
        assert "Declared: every target" in text and "at most 8000.0" in text
        assert "Of b: This run has been certified 2 times" in text and "are left out: c." in text


def test_names_stay_text_in_the_one_table(report, evaluation, tmp_path):
    runs = [evaluation, copied(OLD, tmp_path / NAME)]
    for parsed in (report(runs, "html"), report(runs, "md")):
        assert parsed.rows[-1][1][0] == NAME and f"Expected reward, {NAME}" in parsed.text
        assert not {"b", "em", "a", "code", "s"} & {tag for tag, _ in parsed.tags}
    assert report(runs, "csv")[1]["runs"] == f"'{NAME}"
    assert r"\nope" not in report(runs, "tex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_one_table_fits_an_article(report, six, evaluation, tmp_path):
    many = [seeded(tmp_path / f"{n}", n % 2, train__epochs=n // 2) for n in range(30)]
    tables = [report(runs, "tex") for runs in (six, many, [DIGITS, REGRESSOR, evaluation])]
    preamble = r"\documentclass{article}\usepackage{array,booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0 and not re.search(rb"Overfull|too large", done.stdout)
    assert tables[1].count(r"\begin{table}") == 2


def test_a_policy_run(report, policy_run):
    page, document = report(policy_run, "html"), saved(policy_run)
    own, selection = document["certificates"][0], document["selection"]
    for c, due in ((own, "≥"), (selection["policy"], "≥"), (selection["logger"], "≤")):
        relation, printed = dict(page.rows)[c["id"]][1].split()
        assert relation == due
        assert_outward(printed, c)
    assert "The policy is certified to beat the logger" in page.text
    assert "Expected reward against y" in page.figures


@pytest.fixture
def evaluation(tmp_path):
    reward, targets = 10 * (np.arange(1000) % 2) - 20, {NAME: [0.1, 0.9], "worse": [0.6, 0.4]}
    log = a_log(reward=reward, reward_range=(-20, -10), target=targets)
    found = offpolicy.evaluate(log, methods="betting,efron-stein")
    (tmp_path / "evaluation.json").write_text(found.to_json())
    return tmp_path / "evaluation.json"


def test_a_saved_evaluation_with_negative_rewards(report, evaluation):
    rows = {row["id"]: row for row in report(evaluation, "csv")}
    for c in json.loads(evaluation.read_text())["certificates"]:
        assert_outward(rows[c["id"]]["bound"], c)
        assert rows[c["id"]]["status"] == "conditional"


def test_names_stay_text(report, evaluation, tmp_path):
    run = copied(OLD, tmp_path / NAME, history={NAME: [{NAME: 1.0}]})
    shutil.rmtree(run / "certifications")
    page, markdown = (report([evaluation, run], suffix, all=True) for suffix in ("html", "md"))
    for parsed in (page, markdown):
        assert NAME in [cells[0] for _, cells in parsed.rows]
        assert f"{NAME}: betting" in [cells[0] for _, cells in parsed.rows]
        assert not {"b", "em", "a", "code", "s"} & {tag for tag, _ in parsed.tags}
    assert r"=1+1 <b>&amp; $\nope{$" in page.figures[f"Expected reward of {NAME} against y"]
    assert (
        r"=1+1 \textless{}b\textgreater{}\&amp; \$\textbackslash{}nope\{\$ {*}a{*} "
        r"\_\allowbreak{}b\_\allowbreak{} "
        r"{[}c{]}(d) \textbar{}\textasciigrave{}e\textasciigrave{} 5\% \#\textasciitilde{}"
        r"\textasciicircum{} \texttt{\char34}f\texttt{\char34} -{}-g www.h.test: betting & lower"
    ) in report(evaluation, "tex")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@a", " =1"])
def test_no_name_becomes_a_formula(report, tmp_path, name):
    assert report(copied(OLD, tmp_path / name), "csv")[0]["run"] == f"'{name}"


def test_the_pdf_keeps_each_figures_caveats(tmp_path, monkeypatch):
    pages, save = [], PdfPages.savefig

    def record(pdf, figure):
        save(pdf, figure)
        pages.append(" ".join(" ".join(t.get_text() for t in figure.findobj(Text)).split()))

    monkeypatch.setattr(PdfPages, "savefig", record)
    run = copied(REGRESSOR, tmp_path / "$\\nope{$ 猫", history={})
    with matplotlib.rc_context({"text.usetex": True}):
        pdf = esbounds.write_report(run, tmp_path / "out.pdf").read_bytes()
        assert matplotlib.rcParams["text.usetex"]
    assert pdf.startswith(b"%PDF")
    assert pdf_pages(tmp_path / "out.pdf") == len(pages) == 4
    assert all(r"$\nope{$ \u732b:" in page and "Declared:" in page for page in pages)
    for text in ("≤ 12678", "≈ 6108", "≥ 294", "(estimate)", "lower end (conditional, vacuous)"):
        assert text in pages[0]


def test_a_run_without_a_certification_gets_its_curves(cli, tmp_path):
    history = {"prior": [{"fit": 1.0}, {"fit": math.nan}], "posterior": []}
    run = copied(OLD, tmp_path / "run", status="training", history=history)
    shutil.rmtree(run / "certifications")
    status, _, err = cli("report", run, "--out", tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text("utf-8"))
    assert (status, list(page.figures), page.rows) == (0, ["The prior"], [])
    assert "has no certification" in err
    assert "nothing is guaranteed" in page.text
    assert cli("report", run, "--out", tmp_path / "out.csv").status == 2


def test_a_run_with_no_history_is_shown(report, tmp_path):
    page = report(copied(OLD, tmp_path / "run", {}, history={}), "html")
    assert "Guarantee: with 95% confidence" in page.text and "Training" not in page.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent --out new.md", "does not exist"),
        (". --out new.md", "has no run.json"),
        ("run/run.json --out new.md", "give its folder"),
        ("run ./run --out new.md", "give each run once"),
        ("run", "replace it with --overwrite"),
        ("run --out new.docx", ".html, .csv, .md, .tex, .pdf"),
        ("run --out folder.md", "not a plain file"),
        ("run --out report.html/new.md", "cannot write"),
        ("run --out run/arrays/new.md", "would change"),
        ("run --out new.md --group-by objective", "did you mean train.objective"),
        ("run/certifications/0001.json --out new.md --group-by train.seed", "the run's folder"),
        ("retrained --out new.md", "other weights"),
        ("resumed --out new.md", "other weights"),
        ("edited --out new.md", "checksum"),
        ("truncated --out new.md", "run esbounds certify on truncated again"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    copied(OLD, tmp_path / "run")
    shutil.copy(DIGITS / FIRST, copied(OLD, tmp_path / "retrained") / FIRST)
    diverged = saved(OLD)["run"] | {"training": "diverged"}
    loosened(copied(OLD, tmp_path / "resumed"), 0, run=diverged)
    manifest = copied(OLD, tmp_path / "edited") / "run.json"
    manifest.write_text(manifest.read_text().replace('"cnn"', '"mlp"'))
    (copied(OLD, tmp_path / "truncated") / "certifications" / "0002.json").write_text("{")
    (tmp_path / "report.html").write_text("mine")
    (tmp_path / "folder.md").mkdir()
    before = set(tmp_path.rglob("*"))
    status, out, err = cli("report", *arguments.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert (set(tmp_path.rglob("*")), (tmp_path / "report.html").read_text()) == (before, "mine")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.md").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(esbounds.InputError, match="No space left"):
        esbounds.write_report(OLD, tmp_path / "out.md", overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.md": "old"}


def test_tables_load_neither_jax_nor_matplotlib(tmp_path):
    script = """
import sys, esbounds, esbounds.cli
esbounds.write_report(sys.argv[1], sys.argv[2])
result = esbounds.verify(sys.argv[1] + "/certifications/0001.json")
str(result), result._repr_html_(), result.to_table()
assert not {"jax", "matplotlib"} & sys.modules.keys()
import esbounds.report.document.page
assert not {"jax", "matplotlib.pyplot"} & sys.modules.keys()
"""
    command = [sys.executable, "-c", script, OLD, tmp_path / "new" / "out.tex"]
    assert subprocess.run(command, check=False).returncode == 0
