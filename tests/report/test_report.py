"""A whole report, with names that are markup in every format."""

import re
import shutil
import subprocess

import pytest
from ray import tune

from gele_ray import InputError, Row, Search, Study
from gele_ray.cli.main import main
from gele_ray.report.appendix import budgets
from gele_ray.report.files import refresh_report
from gele_ray.report.formats import to_latex
from gele_ray.report.notes import table_notes
from gele_ray.report.summary import summary_text
from gele_ray.report.table import Column, Table
from gele_ray.results.comparisons import Comparisons
from tests.support import Scripted, numbered, read_table, sweep_here

pytestmark = pytest.mark.xdist_group("report")

AWKWARD = "R&D_50% <b>|x"
HOSTILE = '[$\\frac{$ </td><script>alert(1)</script> *~^#"`'
BASE = Scripted(curve=[0.5, 0.6, 0.55], seed_effect=0.01)
STUDY = Study(
    datasets=[numbered(200, "a<i>_$b$", extra=["cross"])],
    models={
        "base": BASE,
        AWKWARD: BASE.but(curve=[0.7, 0.8, 0.9]),
        HOSTILE: BASE.but(on_test=0.3),
        "=copy": BASE.but(patience=9),
        "raises": Row(BASE.but(fate="raise"), space={}),
        "shaky": Row(BASE.but(fate="diverge on seed 2"), space={}),
    },
    search=Search({"x": tune.uniform(0.5, 0.9)}, trials=6),
    seeds=3,
    factors=["curve", "on_test", "patience", "fate"],
)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(folder / "cache"))
        sweep_here(STUDY, folder)
    assert main(["report", str(folder), "--replication"]) == 0
    return folder / "studies/study"


def test_the_verdicts_and_marks(report):
    verdicts = read_table(report / "verdicts.csv", "Split", "Model")
    assert verdicts[f"test {AWKWARD}"]["Verdict"] == "better"
    assert verdicts[f"test {HOSTILE}"]["Verdict"] == "worse"
    assert [verdicts["test '=copy"][key] for key in ("Verdict", "p")] == ["no evidence", "1.000"]
    assert verdicts["test shaky"]["Verdict"] == "no evidence"  # its second seed is at chance
    scores = read_table(report / "scores.csv")
    marks = {name: row["a<i>_$b$ test marks"] for name, row in scores.items()}
    assert marks == {**dict.fromkeys(scores, ""), AWKWARD: "better", HOSTILE: "worse"}
    assert [name for name, row in scores.items() if row["a<i>_$b$ validation marks"]] == [AWKWARD]
    assert "↑ is better and ↓ worse than base" in scores["base"]["notes"]


@pytest.mark.parametrize("name", ["scores", "verdicts", "effects", "replication", "classes"])
def test_all_formats_carry_the_same_numbers(report, name):
    def numbers(text):
        return re.findall(r"\d+\.\d+", text)

    markdown = [
        line for line in (report / f"{name}.md").read_text().splitlines() if line[:1] == "|"
    ]
    latex = (
        (report / f"{name}.tex").read_text().partition("\\midrule")[2].partition("\\bottomrule")[0]
    )
    csv = (report / f"{name}.csv").read_text().splitlines()
    csv[1] = csv[1].partition(',"' + (report / f"{name}.md").read_text()[2:8])[0]  # less the notes
    assert numbers("".join(markdown)) == numbers(latex) == numbers("\n".join(csv[1:])) != []


def test_a_rebuild_gives_the_same_bytes(report, tmp_path):
    assert main(["report", str(report.parents[1]), "--replication", "--out", str(tmp_path)]) == 0
    again = [path for path in (tmp_path / "study").rglob("*") if path.is_file()]
    assert (
        len(again) == 2 + 14 * 3 + 2 + 7 * 2 + 2
    )  # the page, tables, methods, figures and matrices
    for path in (path for path in again if path.name != "report.json"):
        assert path.read_bytes() == (report / path.relative_to(tmp_path / "study")).read_bytes()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no TeX")
def test_the_latex_compiles_and_shows_the_names(report, tmp_path):
    long = Table("Long.", [Column("Row")], [[f"row{i}"] for i in range(100)])
    tables = [path.read_text() for path in report.rglob("*.tex")] + [to_latex(long, "long")]
    preamble = (
        r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs,graphicx}"
    )
    document = [preamble, r"\begin{document}", *tables, r"\end{document}"]
    (tmp_path / "t.tex").write_text("\n".join(document))
    command = [
        "pdflatex",
        "-no-shell-escape",
        "-halt-on-error",
        "-interaction=nonstopmode",
        "t.tex",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.search(r"Overfull|too large|Missing character", done.stdout), done.stdout
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "t.pdf", "-"], text=True)
    assert AWKWARD in text and "[$\\frac{$ </td><script>" in text and "row99" in text


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext")
def test_figures_show_the_names(report):
    text = subprocess.check_output(["pdftotext", report / "figures/domains.pdf", "-"], text=True)
    assert AWKWARD in text and "a<i>_$b$" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")
def test_the_page_opens_with_no_error_and_no_request(report):
    from playwright.sync_api import expect, sync_playwright

    problems, requests = [], []
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda found: problems.append(found))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((report / "report.html").as_uri())
        sections = page.locator("section").evaluate_all("all => all.map(s => s.id)")
        assert sections == [
            *(
                "answer",
                "scores",
                "findings",
                "costs",
                "verdicts",
                "effects",
                "errors",
                "confusion",
            ),
            *(
                "outlook",
                "trials",
                "searches",
                "learning_curves",
                "failures",
                "methods",
                "appendix",
            ),
        ]
        for width in (1100, 375):  # the first screen, of a laptop and of a phone
            page.set_viewport_size({"width": width, "height": 700})
            for part in (".headline", ".next", ".standings .leader", ".standings .ruled-out"):
                expect(page.locator(part).first).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollHeight") < 2000
        for name in sections[1:]:
            expect(page.locator(f"#{name}-body")).to_be_hidden()
            page.click(f'nav a[href="#{name}-body"]')
            expect(page.locator(f"#{name}-body")).to_be_visible()
        for verdict in page.locator("#verdicts td:is(.better, .worse)").all():
            box = verdict.bounding_box()
            assert box["x"] + box["width"] <= 375
        assert f"Better than base: '{AWKWARD}' (+30.0)" in page.inner_text("#findings")
        assert HOSTILE in page.inner_text("#scores") and page.locator("script, i").count() == 0
        assert "RuntimeError: scripted fault" in page.inner_text("#failures")
        assert (
            page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth > 0)")
            == [True] * 7
        )
        assert page.locator(".confusion").first.locator("td").all_inner_texts() == [
            "62",
            "38",
            "38",
            "62",
        ]
        assert page.evaluate("document.documentElement.scrollWidth") == 375  # only tables scroll
        browser.close()
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [
        (report / "report.html").as_uri()
    ]


@pytest.mark.parametrize("finished_runs", [0, 4, 20])
def test_it_works_on_a_study_that_is_still_running(tmp_path, finished_runs):
    outcome = sweep_here(STUDY, tmp_path, stop_after=finished_runs)
    outcome.schedule.record()
    refresh_report(Comparisons(outcome.results))
    assert "of 6 models are finished" in (tmp_path / "studies/study/report.html").read_text()


def test_the_count_of_finished_work_includes_datasets_that_have_not_begun(tmp_path):
    datasets = [numbered(200, "first"), numbered(100, "second")]
    study = Study(datasets=datasets, models={"base": BASE, "copy": BASE.but(patience=9)}, seeds=1)
    refresh_report(Comparisons(sweep_here(study, tmp_path, datasets=["first"]).results))
    page = (tmp_path / "studies/study/report.html").read_text()
    assert "2 of 4 pairs of a model and a dataset are finished" in page


def test_unequal_budgets_are_flagged(tmp_path):
    sweep_here(STUDY, tmp_path, models=["base", "shaky"])
    results = sweep_here(STUDY, tmp_path, models=[AWKWARD], trials=2).results
    flags = {row[1]: row[3] for row in budgets(results).rows}
    assert flags == {
        "base": "",
        AWKWARD: "UNEQUAL: less than another model",
        "shaky": "nothing to tune",
    }
    assert table_notes(results)[0].endswith(
        "2 to 6 tuning trials per model (none for shaky, with no search space). "
        "The models' budgets are unequal."
    )


def test_declared_comparisons_take_the_place_of_the_default(tmp_path):
    models = {
        name: Scripted(curve=[share]) for name, share in zip("abc", (0.5, 0.9, 0.7), strict=True)
    }
    study = Study(datasets=[numbered()], models=models, seeds=3, comparisons=[("c", "b")])
    compared = Comparisons(sweep_here(study, tmp_path).results)
    assert "Worse than b: c (-20.0)." in summary_text(compared) and len(compared.verdicts) == 1


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"comparisons": [("a", "z")]}, "Unknown model 'z' for a comparison"),
        ({"comparisons": ("a", "b")}, "must be a pair"),
        ({"comparisons": [("a", "b"), ("b", "a")]}, "compared twice"),
        ({"factors": ["curv"]}, "Did you mean 'curve'"),
        ({"factors": ["fate"]}, "'a' and 'b' differ in none of the factors"),
        ({"factors": ["x"], "search": Search({"x": tune.uniform(0, 1)})}, "cannot be searched"),
    ],
)
def test_bad_comparisons_and_factors_are_refused(declared, message):
    with pytest.raises(InputError, match=message):
        Study(datasets=[numbered()], models={"a": Scripted(), "b": Scripted(x=0.1)}, **declared)
