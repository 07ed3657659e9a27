"""The commands, up to the point where Ray would start."""

import socket

import pytest

from gele_ray.cli.main import main
from gele_ray.cluster import ray_settings
from gele_ray.schedule.cost import resources
from gele_ray.schedule.cost.resources import Capacity, NodeType
from gele_ray.study.study_file import load_study
from tests.support import python

STUDY = """\
from ray import tune
from gele_ray import *
from gele_ray.data import *
from gele_ray.models import *
study = Study(datasets=[distant_cue(32)], models={{"CNN": {model}}}, {others})
"""


@pytest.fixture(autouse=True)
def nothing_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ray_settings, "prepare", lambda embedded: None)
    monkeypatch.setattr(resources, "this_machine", lambda *_: Capacity([NodeType(2, 0)], 8))
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was started"))
    monkeypatch.setattr("pooch.HTTPDownloader", lambda *_, **__: pytest.fail("a download began"))


def refused(capsys, *arguments):
    assert main(["sweep", *arguments]) == 2
    out, err = capsys.readouterr()
    assert not out and err.startswith("error: ") and err.count("\n") == 1
    return err


@pytest.mark.parametrize(
    ("model", "others", "expected"),
    [
        (
            "Gele(dropuot=0.1)",
            "",
            "line 5: Unknown setting 'dropuot' for Gele. Did you mean 'dropout'?",
        ),
        ("Gele().but(encodr1='rnn')", "", "Did you mean 'encoder1'?"),
        (
            "Gele(encoder1='lstm')",
            "",
            "one of 'cnn', 'rnn', 'attention' or a class of your own or None, not 'lstm'",
        ),
        ("Gele(dropout=1.5)", "", "dropout must be below 1, not 1.5"),
        ("Gele(lr='0.1')", "", "lr must be a number, not '0.1'"),
        ("Gele(widths=(3, 4))", "", "must be odd"),
        ("Gele", "", "must be a model such as Gele()"),
        ("Gele()", "search=Search({'rl': tune.uniform(0, 1)})", "Unknown setting 'rl'"),
        ("Gele()", "search=Search({'lr': 0.5})", "set a fixed value on the model"),
        ("Gele()", "search=Search({'lr': tune.randn()})", "Use tune.choice"),
        ("Gele()", "search=Search({'lr': tune.grid_search([1])})", "Use tune.choice"),
        ("Gele()", "search=Search({'dropout': tune.uniform(0, 2)})", "goes too far"),
        ("Gele()", "baseline='cnn'", "Unknown baseline 'cnn'. Did you mean 'CNN'?"),
        ("Gele()", "metric='f1'", "Unknown metric 'f1'"),
        ("Gele()", "metric='f1:good'", "Unknown label 'good'"),
        ("Gele()", "seeds=0", "seeds must be a whole number of at least 1"),
        ("Gele()", "sedes=3", "unexpected keyword argument 'sedes'"),
        ("Gele(", "", "mine.py, line 5"),
    ],
)
def test_a_bad_study_file_gets_one_message(tmp_path, capsys, model, others, expected):
    (tmp_path / "mine.py").write_text(STUDY.format(model=model, others=others))
    assert expected in refused(capsys, "mine.py")
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["tabel5"], "Did you mean 'table5'?"),
        (["nowhere/mine.py"], "does not exist"),
        (["table5", "--models", "CNN,RNN-CNN-X"], "Unknown model 'RNN-CNN-X' for --models"),
        (["table5", "--datasets", "yelp"], "Unknown dataset 'yelp'"),
        (["table5", "--data", "nowhere"], "data folder nowhere does not exist"),
        (["table5", "--data", "."], "yelp_review_polarity_csv/train.csv, which does not exist"),
        (["demo", "--gpus-per-trial", "0.25"], "no node has that"),
        (["demo", "--cpus-per-trial", "64"], "no node has that"),
        (["demo", "--cpus-per-trial", "nan"], "--cpus-per-trial must be"),
        (["demo", "--executor", "serial", "--address", "auto"], "drop --address"),
        (["demo", "--trials", "-1"], "--trials must be"),
        (["demo", "--name", "../up"], "cannot be a folder's"),
        (["demo", "--address", "nonsense"], "No Ray cluster answers"),
    ],
)
def test_a_bad_flag_gets_one_message(tmp_path, capsys, arguments, expected):
    assert expected in refused(capsys, *arguments)
    assert not (tmp_path / "results").exists()


def test_an_address_where_nothing_listens_is_refused(capsys):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert address in refused(capsys, "demo", "--address", address)


def test_the_plan_gives_downloads_and_cost_and_names_the_flags_that_cut_it(tmp_path, capsys):
    assert main(["sweep", "table5", "--dry-run"]) == 0
    plan = capsys.readouterr().out
    assert "14 models on 3 datasets" in plan and "up to 12 trials and 5 seeds" in plan
    assert "Runs: 714 to train, 0 reused." in plan
    assert "Download: yelp_full, 196 MB." in plan
    assert "days on this machine" in plan and "--max-train" in plan
    assert not (tmp_path / "results").exists()


def test_data_that_is_not_public_has_a_forecast_but_does_not_run(tmp_path, capsys):
    command = ["sweep", "protest_transfer", "--models", "MNB-256", "--out", str(tmp_path / "out")]
    assert main([*command, "--trials", "0", "--dry-run"]) == 0
    plan = capsys.readouterr().out
    assert "Before it can run: Dataset 'protest_news' was not found." in plan
    assert "Runs: 1 to train, 0 reused." in plan and "on this machine" in plan
    for flags in ([], ["--dry-run", "--data", str(tmp_path)]):
        assert main([*command, *flags]) == 2
        assert "not public" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("imports", "absent"),
    [
        ("gele_ray.sweep.driver, gele_ray.report.files, gele_ray.export.folder", "ray torch"),
        ("gele_ray.cli.main", "numpy pyarrow polars ray torch"),
        (
            "gele_ray.study.study, gele_ray.models.gele.model, gele_ray.data.catalogue",
            "ray torch",
        ),
        (
            "gele_ray.models.gele.learner, gele_ray.training.run",
            "ray polars optuna nltk sklearn scipy safetensors rich filelock pooch",
        ),
    ],
)
def test_imports_stay_light(imports, absent):
    done = python("-c", f"import sys, {imports}; print(*set({absent.split()}) & set(sys.modules))")
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


def tickets(folder, name="it's; $(x).csv", rows=60):
    lines = [
        f"{'refund' if i % 5 else 'crash'} {i} of {len(name)},{'billing' if i % 5 else 'bug'}"
        for i in range(rows)
    ]
    (folder / name).write_text("\n".join(["Message,\"the 'queue'\"", *lines]))
    return name


def test_compare_writes_the_study_that_it_runs_and_never_overwrites_an_edit(tmp_path, monkeypatch):
    studies = []
    monkeypatch.setattr(
        "gele_ray.cli.sweep.sweep_and_show", lambda study, *_: studies.append(study) or 0
    )
    crosses = [
        "--cross",
        tickets(tmp_path, "chats.csv"),
        "--cross",
        f"a b={tickets(tmp_path, 'x.csv')}",
    ]
    arguments = ["compare", tickets(tmp_path), "--label", "the 'queue'", *crosses]
    assert main(arguments) == main([*arguments, "--seeds", "7"]) == 0
    (written,) = tmp_path.glob("*.py")
    study = load_study(written)
    assert study.datasets == studies[1].datasets and study.seeds == studies[1].seeds == 7
    assert " ".join(study.models) == (
        "LSVM MNB NGRAM MiniLM MiniLM:layers E5 E5:layers MiniLM:top E5:top E5-base E5-base:layers "
        "MPNet MiniLM:setfit E5:setfit MiniLM:lora E5:lora CNN DBERT RNN-CNN-S Blend"
    )
    assert (
        list(study.datasets[0].sources) == ["train", "chats", "a b"] and study.metric == "macro_f1"
    )
    written.write_text(edited := written.read_text() + "# mine\n")
    assert main(arguments) == 0
    assert written.read_text() == edited and len(list(tmp_path.glob("*.py"))) == 2


def test_a_dry_run_of_compare_states_its_budget_and_writes_nothing(tmp_path, capsys):
    assert main(["compare", tickets(tmp_path, "t.csv"), "--models", "MNB,CNN", "--dry-run"]) == 0
    assert "12 trials and 3 seeds" in (printed := capsys.readouterr().out)
    assert "and the better trials go on" in printed and "Time limit" not in printed
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
    assert main(["compare", "t.csv", "--models", "SVM"]) == main(["compare", "nowhere.csv"]) == 2
