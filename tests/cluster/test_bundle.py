"""A study's files as a job gets them: unpacked elsewhere, with the originals gone."""

import os
import shutil
import zipfile

import pytest

from gele_ray import InputError
from gele_ray.cluster.job_protocol import refuse_temporary
from gele_ray.cluster.jobs import bundle
from gele_ray.common import paths
from gele_ray.store.folder import Folder
from gele_ray.study.options import Options
from tests.support import python
from tests.tiny import write_benchmarks

ROWS = "text,label\n" + "".join(f"word{i} more,{'ab'[i % 2]}\n" for i in range(40))
STUDY = """
import sys
from pathlib import Path
import polars as pl
from gele_ray import Study
from gele_ray.data import benchmark, labelled_texts
from gele_ray.models import Gele
sys.path.append(str(Path(__file__).parents[1] / "lib"))
from beside_{n} import later
from outside_{n} import WIDTH

later.__doc__
datasets = [
    labelled_texts("../data/it's $(a).csv", cross="~/far.csv", test={absolute!r}),
    labelled_texts(pl.read_csv(Path(__file__).parent / "frame.csv"), name="frame"),
    benchmark("ag_news"),
    benchmark("dbpedia"),
]
study = Study(datasets=datasets, models={{"m": Gele(vectors="vectors.txt", filters=WIDTH)}})
"""
IDS = """
import sys
from pathlib import Path
from gele_ray.study.options import Options
from gele_ray.schedule.schedule import Schedule
from gele_ray.schedule.study_index import describe_row
from gele_ray.study.study_file import load_study
study = load_study(Path(sys.argv[1]))
plan = Schedule(study, "s", Options(data=sys.argv[2], datasets=sys.argv[3:]))
print([list(cell.waiting) for cell in plan.cells], describe_row(study, "m", "f1").key)
"""
DATASETS = ["it's $(a)", "frame", "ag_news"]


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    home, n = tmp_path / "laptop", abs(hash(tmp_path))
    files = {
        "paper/study.py": STUDY.format(absolute=str(home / "test.csv"), n=n),
        f"paper/beside_{n}.py": "def later():\n    import only_later\n",
        "paper/only_later.py": "",
        "paper/secrets.py": "KEY = 1",
        "paper/vectors.txt": "more 0.5 0.25\nword1 1 2\n",
        f"lib/outside_{n}.py": "WIDTH = 3",
        **dict.fromkeys(["paper/frame.csv", "data/it's $(a).csv"], ROWS),
        **dict.fromkeys(["far.csv", "test.csv"], ROWS.replace("more", "less")),
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    write_benchmarks(home / "benchmarks")
    monkeypatch.setenv("HOME", str(home))
    return home


def packed(laptop):
    options = Options(data=str(laptop / "benchmarks"), datasets=DATASETS)
    made = bundle.pack(laptop / "paper/study.py", options, laptop.parent / "job.zip")
    with zipfile.ZipFile(laptop.parent / "job.zip") as archive:
        archive.extractall(laptop.parent / "job")
        return made, [os.path.basename(name) for name in archive.namelist()]  # noqa: PTH119


def ids(folder, study, data, **environment):
    done = python("-c", IDS, study, data, *DATASETS, cwd=folder, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_job_has_the_same_runs_and_gets_only_what_the_study_uses(laptop):
    made, names = packed(laptop)
    assert "only_later.py" in names and "secrets.py" not in names
    assert names.count("train.csv") == 1
    at_home = ids(laptop, "paper/study.py", "benchmarks")
    shutil.rmtree(laptop)
    moved = {paths.MOVED_VARIABLE: bundle.MOVES}
    assert ids(laptop.parent / "job", made.study, made.data, **moved) == at_home


def test_data_too_large_for_a_job_is_named_and_looked_for_where_it_was(laptop, monkeypatch, capsys):
    monkeypatch.setattr(bundle, "MAX_PACKED_BYTES", 100_000)
    big = laptop / "data/it's $(a).csv"
    big.write_text(ROWS + "".join(f"{os.urandom(50).hex()},a\n" for _ in range(4000)))
    made, names = packed(laptop)
    assert f"Not sent: {big}" in capsys.readouterr().err and big.name not in names
    assert ids(laptop.parent / "job", made.study, made.data, **{paths.MOVED_VARIABLE: bundle.MOVES})


def test_a_folder_that_would_vanish_with_a_job_is_refused(monkeypatch):
    refuse_temporary(Folder("results"))
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    for kept in ("/mnt/results", "~/results", "s3://bucket/results"):
        refuse_temporary(Folder(kept))
    for lost in ("results", "../results", "/tmp/ray/session/runtime_resources/files/results"):
        with pytest.raises(InputError, match="vanish"):
            refuse_temporary(Folder(lost))
