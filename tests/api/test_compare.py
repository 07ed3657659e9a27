"""`gele_ray.compare`, beside the command, and the study file that the command leaves."""

import json
from dataclasses import replace
from datetime import timedelta
from html import escape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gele_ray import InputError, compare, load_model, read_results
from gele_ray.api.flags import CompareFlags, DataFlags
from gele_ray.cli.main import main
from gele_ray.models import contextual_grid, gele_grid
from gele_ray.models.spaces import describe
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study
from tests.api.test_compare_languages import GERMAN, write
from tests.support import python
from tests.tiny import labelled

pytestmark = pytest.mark.usefixtures("no_timing")

FLIPPED = {7, 60}
FRAME = pl.DataFrame(
    {"id": n, "body": f"{text} {n}", "queue": int(label) ^ (n in FLIPPED)}
    for n, (text, label) in enumerate(labelled(120, 0))
)
COLUMNS = {"text": "body", "label": "queue"}
QUICKLY = {"trials": 0, "no_folds": True, "executor": "serial"}
COMMAND = ["compare", "texts.csv", "--text=body", "--label=queue"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gele_ray.report.canvas.render", lambda figure, form: b"figure")
    FRAME.write_csv("texts.csv")


@pytest.fixture
def swept(monkeypatch):
    """The study, name and options of each sweep that either way in asks for. None is run."""
    asked = []

    def note(*sweep):
        asked.append(sweep)
        return 0

    monkeypatch.setattr("gele_ray.cli.sweep.sweep_and_show", note)
    monkeypatch.setattr("gele_ray.api.studies._results", note)
    return asked


def run_ids(results):
    return sorted(results.runs["model", "stage", "run_id"].rows())


def declared(study):
    """All that a study says, however it spells its rows and their spaces."""
    rows = {name: replace(row, space=None) for name, row in study.rows.items()}
    spaces = json.dumps({name: describe(space) for name, space in study.spaces.items()})
    others = {name: getattr(study, name) for name in study.__dataclass_fields__}
    return rows, spaces, study.derived, others | {"models": list(study.models)}


def test_files_and_frames_get_the_commands_runs_and_tables():
    flags = ["--models=LSVM,MNB,Blend", "--trials=2", "--folds=2", "--executor=serial"]
    assert main([*COMMAND, *flags, "--out=command"]) == 0
    Path("texts_study.py").unlink()
    expected = read_results("command")
    keywords = {"models": ["LSVM", "MNB", "Blend"], "trials": 2, "folds": 2, "executor": "serial"}
    for out, data in {"file": Path("texts.csv"), "frame": FRAME.to_pandas()}.items():
        results = compare(data, out=Path(out), **COLUMNS, **keywords)
        assert run_ids(results) == run_ids(expected)
        assert results.scores.equals(expected.scores) and results.verdicts.equals(expected.verdicts)
        assert results.predictions().equals(expected.predictions())
        for name in ("scores.csv", "verdicts.csv"):
            (table,) = Path("command/studies/texts").rglob(name)
            assert Path(out, *table.parts[1:]).read_bytes() == table.read_bytes()
    for data in (FRAME, FRAME.to_arrow()):
        assert run_ids(compare(data, out="frame", **COLUMNS, **keywords)) == run_ids(expected)
    assert not list(Path().glob("*.py"))


def test_a_frames_study_is_exported_and_asked_for_suspects():
    """With the default executor, so that the frame travels to the driver's process."""
    results = compare(FRAME, models="LSVM", trials=0, no_folds=True, **COLUMNS)
    results.export("model", refit=True)
    assert "trained on all 120 labelled texts" in Path("model/README.md").read_text()
    assert load_model("model").predict(FRAME[:5]) == FRAME["queue"][:5].to_list()
    suspects = results.suspects()
    assert set(suspects["example"][:2]) == FLIPPED and len(suspects) == len(FRAME)
    named = FRAME[suspects["example"]]
    assert suspects["text", "label"].rows() == named["body", "queue"].rows()
    assert (suspects["suggested"] == 1 - suspects["label"])[:2].all()


def test_a_notebook_gets_the_recommendation_and_the_table_with_users_text_escaped():
    hostile = "<img src=x onerror=alert(1)>"
    FRAME.select(text="body", predicted="queue").write_csv("answers.csv")
    Path("texts.csv").rename(file := Path("<i>.csv"))
    results = compare(
        file, models="MNB", predictions={hostile: "answers.csv"}, **COLUMNS, **QUICKLY
    )
    page = results._repr_html_()
    assert "<img" not in page and "<i>" not in page and f"<td>{escape(hostile)}</td>" in page
    assert page.index("leads on validation") < page.index("<table>") < page.index("<td>MNB</td>")
    assert "leads on validation" in repr(results) and "<td>" not in repr(results)


def test_results_whose_study_was_replaced_do_not_show_the_other_datas_texts():
    first = compare(FRAME, models="MNB", **COLUMNS, **QUICKLY)
    errors = first.errors(split="test")
    compare(FRAME, models="LSVM", **COLUMNS, **QUICKLY)
    assert first.errors().equals(errors)
    compare(FRAME.reverse()[:100], models="MNB", **COLUMNS, **QUICKLY)
    assert len(first.scores)
    for ask in (first.errors, first.__repr__, lambda: first.export("model")):
        with pytest.raises(InputError, match="name="):
            ask()


def test_keywords_say_what_the_commands_flags_do(swept):
    FRAME[:40].write_csv("chats.csv")
    FRAME[40:80].write_csv("mails.csv")
    flags = "--text=id --cross=chats.csv --cross=far=mails.csv --train-sizes=20,40 --time=90s "
    flags += "--predictions=llm=chats.csv --adapt-by=class-shares --models=MNB,CNN --baseline=CNN "
    flags += "--header --margin=2 --seeds=4 --searches=2 --no-confirm --name=n --out=o --data=."
    assert main([*COMMAND, *flags.split()]) == 0
    compare(
        Path("texts.csv"),
        text=("body", "id"),
        label="queue",
        cross={"chats": Path("chats.csv"), "far": "mails.csv"},
        train_sizes=np.array([20, 40]),
        time=timedelta(seconds=90),
        predictions={"llm": Path("chats.csv")},
        adapt_by="class-shares",
        models=["MNB", "CNN"],
        baseline="CNN",
        header=True,
        margin=2,
        seeds=np.int64(4),
        searches=2,
        no_confirm=True,
        name="n",
        out=Path("o"),
        data_folder=".",
        quick=None,
    )
    assert swept[0] == swept[1]
    compare("texts.csv", cross=[Path("chats.csv"), "mails.csv"], unlabelled=FRAME, **COLUMNS)
    assert list(swept[2][0].datasets[0].sources) == ["train", "chats", "mails"]
    assert "MNB+adapted" in swept[2][0].models


@pytest.mark.parametrize(
    ("flags", "limit"),
    [({}, "10m"), ({"time": 120}, "2m"), ({"quick": True}, "None"), ({"models": "MNB"}, "None")],
)
def test_the_default_rows_have_the_default_time_limit(swept, flags, limit):
    compare(FRAME, **COLUMNS, **flags)
    assert str(swept[0][2].time) == limit


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"modles": ["MNB"]}, "Unknown option 'modles' for compare. Did you mean 'models'?"),
        ({"models": ["LSMV"]}, "Did you mean 'LSVM'?"),
        ({"models": [len]}, "Each value in models must be of type string, not <built-in"),
        ({"quick": "no"}, "quick must be of type boolean, not 'no'."),
        ({"trials": "3"}, "trials must be of type integer, not '3'."),
        ({"trials": -1}, "trials must be a whole number of at least 0"),
        ({"cpus_per_trial": "all"}, "cpus_per_trial must be of type number"),
        ({"train_sizes": [1]}, "train_sizes must be a whole number of at least 2, not 1."),
        ({"predictions": {"llm": FRAME}}, "Each value in predictions must be of type string"),
        ({"predictions": {"MNB": "texts.csv"}}, "Two models would be named 'MNB'."),
        ({"adapt_by": "self"}, "Choose from: self-training, class-shares."),
        ({"time": "soon"}, "such as 90s, 10m or 2h, not 'soon'."),
        ({"separator": 9}, "separator must be of type string, not 9."),
        ({"label": "queu"}, "queue"),
        ({"test": 0.2}, "Expected a path or a data frame"),
        ({"dry_run": True}, "compare returns results"),
    ],
)
def test_a_wrong_keyword_or_value_is_explained(swept, flags, message):
    with pytest.raises(InputError) as refusal:
        compare(FRAME, **COLUMNS | flags)
    assert message in str(refusal.value)


def test_no_flag_is_declared_twice():
    names = [name for kind in (DataFlags, CompareFlags, Options) for name in kind.declared()]
    assert len(names) == len(set(names))


def test_flags_survive_the_command_line_of_a_job(swept):
    options = Options(trials=0, no_confirm=True, models=["a b", "c"], margin=0.5, executor="ray")
    assert main(["sweep", "demo", *options.as_arguments()]) == 0
    assert swept[0][2] == options
    reading = DataFlags(text=["a,b", "c"], header=False, separator=";")
    assert reading.as_arguments() == ["--text=a,b", "--text=c", "--separator=;", "--no-header"]


PAPERS = ",".join([*gele_grid(), "RNN-CNN-C", *contextual_grid(), "DBERT-multilingual"])
TUNED = "a/b,a/b:ft,E5:lora,DBERT:top,MiniLM:setfit,MPNet:zero-shot"


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--quick --adapt --margin=1.5 --searches=2 --no-confirm --seeds=5",
        f"--models={PAPERS} --baseline=DRNN --trials=3",
        f"--models={TUNED},Blend --train-sizes=10,20 --predictions=it's=texts.csv",
        "--models=MNB,E5 --unlabelled=texts.csv --adapt-by=class-shares --folds=3 --group=id",
    ],
)
@pytest.mark.parametrize("german", [False, True])
def test_the_printed_file_declares_the_study_that_ran(swept, flags, german):
    if german:
        write(Path("texts.csv"), GERMAN)
        pl.read_csv("texts.csv", new_columns=["body", "queue"]).with_row_index("id").write_csv(
            "texts.csv"
        )
    assert main([*COMMAND, *flags.split()]) == 0
    assert declared(load_study(Path("texts_study.py"))) == declared(swept[0][0])
    assert str(Path.cwd()) not in Path("texts_study.py").read_text()


def test_the_printed_file_has_the_same_run_ids_with_every_kind_of_row(tiny_bert):
    for name, seed in (("texts", 0), ("old", 1)):  # with labels that ZeroShot can read
        rows = [(text, ["bad", "good"][int(label)]) for text, label in labelled(100, seed)]
        pl.DataFrame(rows, ["body", "queue"], orient="row").write_csv(f"{name}.csv")
    compare("old.csv", models="MNB", out="before", **COLUMNS, **QUICKLY).export("old")
    answers = pl.read_csv("texts.csv").unique("body")
    answers.select(text="body", predicted="queue").write_csv("answers.csv")
    tuned = [f"{tiny_bert}{how}" for how in ("", ":ft", ":lora", ":top", ":setfit", ":zero-shot")]
    models = ",".join(["old", "LSVM", "MNB", "NGRAM", "CNN", *tuned, "Blend"])
    rows = [f"--models={models}", "--predictions=answers.csv", "--train-sizes=20"]
    rows += ["--unlabelled=old.csv"]
    budget = ["--max-epochs=1", "--executor=serial"]
    assert main([*COMMAND, *rows, "--trials=1", "--seeds=1", "--no-confirm", *budget]) == 0
    first = read_results()
    assert main(["sweep", "texts_study.py", "--name=again", *budget]) == 0
    assert run_ids(read_results(study="again")) == run_ids(first)
    assert set(first.runs["model"]) == set(load_study(Path("texts_study.py")).models)


def test_making_the_default_study_imports_neither_ray_nor_torch():
    script = (
        "import sys; from gele_ray.api import studies; studies._results = lambda *_: None;"
        "studies.compare('texts.csv', label='queue'); print({'ray', 'torch'} & set(sys.modules))"
    )
    done = python("-c", script)
    assert done.stdout == "set()\n", done.stderr


def test_a_job_gets_the_printed_file(monkeypatch):
    sent = []
    monkeypatch.setattr("gele_ray.cli.sweep._submit", lambda *job: sent.append(job) or 0)
    assert main([*COMMAND, "--models=MNB,LSVM", "--address=http://127.0.0.1:9"]) == 0
    ((file, name, options),) = sent
    assert list(load_study(file).models) == ["MNB", "LSVM"]
    assert (name, options.models, options.folds) == ("texts", None, 5)
