"""What a reviewer asks for: chosen rows and columns, the ablation's layout, and the methods."""

import re
import shutil
import subprocess

import polars as pl
import pytest
from ray import tune
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import gele_ray.models
from gele_ray import Search, Study, leave_one_out, read_results
from gele_ray.cli.main import main
from gele_ray.common.hardware import processor_name
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes
from gele_ray.models.contract import FAMILIES
from gele_ray.report.files import refresh_report
from gele_ray.report.methods import REFERENCES, methods_paragraph, references_in
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults
from gele_ray.store.folder import Folder
from tests.support import TINY, Scripted, numbered, read_table, sweep_here
from tests.tiny import labelled

pytestmark = [pytest.mark.xdist_group("paper"), pytest.mark.usefixtures("no_timing")]

FULL = Scripted(curve=[0.9], on_test=0.9, seed_effect=0.005)
STUDY = Study(
    datasets=[numbered(200, extra=["cross"])],
    models=leave_one_out(FULL, on_test=0, patience=0, x=0.66),
    seeds=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("paper")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(home / "cache"))
        sweep_here(STUDY, home)
    return home


@pytest.fixture
def report(folder, monkeypatch):
    monkeypatch.setattr("gele_ray.report.figures.drawings", lambda study: {})

    def written(*flags):
        assert main(["report", str(folder), *flags]) == 0
        return folder / "studies/study"

    return written


def test_the_ablation_has_ticks_and_differences(report):
    home = report("--columns", "test")
    table = pl.read_csv(home / "ablation.csv", infer_schema=False).fill_null("")
    shown = "on_test", "patience", "x", "numbered test", "numbered Change", "numbered test marks"
    assert table.select(shown).rows() == [
        ("✓", "✓", "0.7", "91.0", "", ""),
        ("", "✓", "0.7", "1.0", "-90.0", "worse"),
        ("✓", "", "0.7", "91.0", "+0.0", ""),
        ("✓", "✓", "0.66", "87.0", "-4.0", "worse"),
    ]
    assert r"$\surd$ &  & 0.7" in (home / "ablation.tex").read_text()


def test_hiding_rows_changes_no_verdict_and_a_sweep_shows_all_again(report, folder):
    whole = read_table(report() / "verdicts.csv", "Split", "Model")
    home = report("--models", "without x,full", "--columns", "cross,validation")
    scores = pl.read_csv(home / "scores.csv")
    assert scores["Model"].to_list() == ["x=0.66", "full", "(commonest class)"]
    titles = [name for name in scores.columns if name.count(" ") == 1]
    assert titles == ["numbered cross", "numbered validation"]
    assert "2 of the study's 4 models" in scores["notes"][0]
    ((name, row),) = read_table(home / "verdicts.csv", "Split", "Model").items()
    assert row["Holm p"] == whole[name]["Holm p"] != row["p"]
    refresh_report(Comparisons(StudyResults.read(Folder(folder), "study")).titled())
    assert len(read_table(home / "scores.csv")) == 5


def test_a_baseline_chosen_afterwards_is_corrected_for_every_pair(report, folder):
    results = StudyResults.read(Folder(folder), "study")
    on_test = Comparisons(results, baseline="without x").verdicts[:3]
    assert {finding.question.against for finding in on_test} == {"without x"}
    for rank, finding in enumerate(sorted(on_test, key=lambda f: f.verdict.p)[:2]):
        assert finding.verdict.p_holm == pytest.approx((6 - rank) * finding.verdict.p)
    assert "baseline afterwards" in (report("--baseline", "without x") / "scores.md").read_text()
    assert "afterwards" not in (report("--baseline", "full") / "scores.md").read_text()


@pytest.mark.parametrize(
    "flag", ["--models", "--datasets", "--columns", "--baseline", "--errors-of"]
)
def test_a_name_that_the_study_lacks_is_refused(folder, flag, capsys):
    assert main(["report", str(folder), flag, "tset"]) == 2
    assert "'tset'" in capsys.readouterr().err


def test_any_rows_classes_and_confusions_equal_scikit_learns(report, folder):
    earlier = list(report().glob("figures/confusion_full_*.pdf"))
    home = report("--errors-of", "without x")
    assert len(earlier) == 2 and not any(path.exists() for path in earlier)
    assert "The errors of x=0.66" in (page := (home / "report.html").read_text())
    assert "The errors of full" not in page
    stored = read_results(folder).predictions("without x").filter(split="test")
    by_seed = [
        precision_recall_fscore_support(run["label"], run["predicted"])[:3]
        for run in stored.partition_by("seed")
    ]
    table = pl.read_csv(home / "classes.csv")
    for place, title in enumerate(["Precision", "Recall", "F1"]):
        expected = 100 * sum(run[place] for run in by_seed) / 3
        assert table[f"x=0.66 {title}"].to_list() == pytest.approx(expected, abs=0.051)
    if shutil.which("pdftotext"):
        (figure,) = home.glob("figures/confusion_*test*.pdf")
        text = subprocess.check_output(["pdftotext", "-layout", figure, "-"], text=True)
        shares = 100 * confusion_matrix(stored["label"], stored["predicted"], normalize="true")
        assert re.findall(r"\b\d\d\b", text.partition("test")[2]) == [
            f"{s:.0f}" for s in shares.flat
        ]


def test_the_methods_say_how_each_row_was_trained(tmp_path):
    rows = [(f"{text} {n}", label) for n, (text, label) in enumerate(labelled(200, 0))]
    pl.DataFrame(rows, ["text", "label"], orient="row").write_csv(tmp_path / "a.csv")
    study = Study(
        datasets=[labelled_texts(tmp_path / "a.csv")],
        models={"CNN": TINY, "MNB": NaiveBayes()},
        search=Search({"lr": tune.loguniform(0.1, 1.5)}, trials=2),
        seeds=1,
    )
    methods = methods_paragraph(Comparisons(sweep_here(study, tmp_path).results))
    for said in [
        "CNN is the model of Niu et al. 2019, trained with AdaDelta (Zeiler 2012), using batches",
        "batches of 16, at most 2 epochs",
        "The search of CNN covered lr 0.1 to 1.5, log scale.",
        "drawn by their hashes, stratified by label",
        f"on CPU cores ({processor_name()})",
    ]:
        assert said in methods
    assert "Zeiler 2012: ADADELTA" in references_in(methods) and "Hu" not in references_in(methods)


def test_every_family_has_a_method_whose_citations_are_known():
    for family in FAMILIES.values():
        if family.__module__.startswith(gele_ray.models.__name__):
            method = family.method_with({"lora": 8})
            cited = re.findall(r"[A-Z]\w+(?: et al\.| and [A-Z]\w+)? \d{4}", method)
            assert method != "a model of our own" and set(cited) <= REFERENCES.keys()
