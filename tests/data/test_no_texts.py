"""With --no-texts, no note, log or stored answer gives a text away."""

import json
import shutil

import polars as pl

from gele_ray import Study, run_study
from gele_ray.common import checksums
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes, Predictions
from gele_ray.store.sweeps import SweepFiles, sweeps_in
from tests.support import sweep_here

# Each group is named by its first text, as paraphrases are. The last text is in two groups.
ROWS = pl.DataFrame(
    {
        "text": [f"my secret {min(i, 78)}" for i in range(80)],
        "label": ["a", "b"] * 40,
        "source": [f"my secret {i % 39}" for i in range(80)],
    }
)


def files_with_texts(folder):
    def content(path):
        if path.suffix == ".parquet":
            return str(pl.read_parquet(path).rows()).encode()
        return path.read_bytes()

    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if b"my secret" in content(path)]


def test_notes_groups_and_answers_that_echo_their_text(tmp_path):
    answers = ROWS.select("text", predicted=pl.format("'{}' is a", "text"))
    answers.write_csv(tmp_path / "answers.csv")
    models = {"MNB": NaiveBayes(), "LLM": Predictions(tmp_path / "answers.csv")}
    study = Study(datasets=[labelled_texts(ROWS, group="source")], models=models, seeds=1)
    hidden = run_study(study, out=str(tmp_path / "out"), executor="serial", no_texts=True)
    assert files_with_texts(tmp_path / "out") == []
    page = (tmp_path / "out/studies/study/report.html").read_text()
    assert "1 text in more than one group (row 79)" in page and "(see line " in page
    shutil.copytree(tmp_path / "out", tmp_path / "open")
    shown = run_study(study, out=str(tmp_path / "open"), executor="serial")
    assert files_with_texts(tmp_path / "open") and shown.verdicts.equals(hidden.verdicts)


def test_what_an_earlier_release_stored_is_removed(tmp_path):
    datasets = [labelled_texts(ROWS, group="source", name=name) for name in ("old", "new")]
    study = Study(datasets=datasets, models={"MNB": NaiveBayes()}, seeds=1)
    earlier = sweep_here(study, tmp_path)
    runs = earlier.schedule.runs
    note = (
        "1 text in more than one group: 'my secret 78'. Groups that share a text stay in one split."
    )
    stored = json.loads(runs.folder.read("studies/study/study.json"))
    stored["datasets"]["old"]["notes"] = [note]
    del stored["datasets"]["old"]["note_records"]
    runs.folder.write("studies/study/study.json", checksums.to_json(stored))
    SweepFiles(runs.folder, sweeps_in(runs.folder)[0].id).write_log([f"Note on old: {note}"])
    assert {"study.json", "log.txt", "old.parquet"} <= set(files_with_texts(tmp_path))
    results = sweep_here(study, tmp_path, datasets=["new"], no_texts=True).results
    assert files_with_texts(tmp_path) == []
    (kept,) = results.index.datasets["old"].notes
    assert str(kept) == note.replace(": 'my secret 78'", "")
