"""A results folder on S3, in an outage, on a full disk, and with several writers."""

import errno
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gele_ray import InputError, Study
from gele_ray.cli.main import main
from gele_ray.common.errors import StorageError
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.folder import Folder
from gele_ray.store.studies import index_lock
from gele_ray.study.options import Options
from gele_ray.training import checkpoints
from tests.cluster.harness import S3
from tests.support import Scripted, numbered, sweep_here

STUDY = Study(
    datasets=[numbered()],
    models={k: Scripted(curve=[0.5, x]) for k, x in zip("abcdef", range(6), strict=True)},
    seeds=1,
)


@pytest.fixture(scope="module")
def s3():
    yield (server := S3())
    server.down()


def test_a_study_on_s3_is_stored_found_again_and_reported(s3, capsys):
    out = s3.new_folder()
    assert len(sweep_here(STUDY, out).trained) == 6 and sweep_here(STUDY, out).trained == []
    assert main(["report", out]) == main(["status", out]) == 0
    assert "endpoint" not in capsys.readouterr().out
    assert Folder(out).inside("studies").size("study/report.html")


def test_resuming_on_s3_fetches_only_the_runs_that_have_changed(s3, monkeypatch):
    monkeypatch.setattr("gele_ray.store.studies.LEAST_RUNS", 1)
    folder, fetched, read = Folder(out := s3.new_folder()), [], Folder.read
    paths = sweep_here(STUDY, out).results.runs["path"]
    monkeypatch.setattr(Folder, "read", lambda own, name: fetched.append(name) or read(own, name))
    assert not Schedule(STUDY, "study", Options(out=out)).has_work
    assert fetched and not [name for name in fetched if name.startswith("runs/")]

    time.sleep(1)  # S3's times are whole seconds
    same_size = bytes(folder.size(f"{paths[0]}/predictions.parquet"))
    folder.write(f"{paths[0]}/predictions.parquet", same_size)
    folder.write(f"{paths[1]}/run.parquet", b"cut")
    folder.remove(f"{paths[2]}/epochs.parquet")
    again = sweep_here(STUDY, out)
    assert sorted(again.schedule.runs.damaged) == sorted(paths[:3]) and len(again.trained) == 3
    folder.write("studies/study/checked.parquet", b"damaged")
    assert not Schedule(STUDY, "study", Options(out=out)).has_work


def test_an_outage_is_waited_out_once_the_folder_has_answered(s3):
    patient = Folder(out := s3.new_folder(), patience=120)
    s3.down()
    with pytest.raises(InputError, match=r"Cannot use the results folder s3://bucket/\w+: "):
        Folder(out).check_format()
    back = threading.Timer(3, s3.up)
    back.start()
    patient.write("file", b"content")
    back.join()
    assert Folder(out).read("file") == b"content"


def test_a_file_that_is_replaced_while_it_is_read_comes_whole(s3):
    folder = Folder(s3.new_folder())
    folder.write("status.json", b"short")
    files, root = folder._mount

    class Overtaken:
        get_file_info = files.get_file_info

        def open_input_stream(self, path, compression):
            stream = files.open_input_stream(path, compression)
            Folder(folder.location).write("status.json", b"much longer")
            return stream

    folder._mount = Overtaken(), root
    assert folder.read("status.json") == b"much longer"


def test_a_write_that_is_interrupted_leaves_the_earlier_file(s3, tmp_path):
    class Interrupted(tuple):
        def __iter__(self):
            yield b"the first half"
            raise KeyboardInterrupt

    for folder in (Folder(s3.new_folder()), Folder(tmp_path)):
        folder.write("a/study.json", b"good")
        for name in ("a/study.json", "a/new.json"):
            with pytest.raises(KeyboardInterrupt):
                folder._write(folder._path(name), Interrupted())
        assert folder.read("a/study.json") == b"good"
        assert list(folder.files_under("a")) == ["a/study.json"]


def test_another_programs_format_json_is_not_replaced(tmp_path):
    (tmp_path / "format.json").write_text('{"version": 1, "indent": 2}')
    with pytest.raises(InputError, match="is not gele-ray's"):
        Folder(tmp_path).create()


def test_keys_in_a_uri_are_never_shown():
    assert Folder("s3://key:se/cret@bucket/x/?region=r").shown == "s3://bucket/x"


def test_a_full_disk_ends_the_work_and_is_not_held_against_the_run(tmp_path, monkeypatch):
    write = Folder._write

    def full_for_checkpoints(folder, path, content):
        if "checkpoints" in path:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(folder, path, content)

    monkeypatch.setattr(checkpoints, "EVERY_SECONDS", 0)
    monkeypatch.setattr(Folder, "_write", full_for_checkpoints)
    with pytest.raises(StorageError, match=f"The disk of the results folder {tmp_path} is full"):
        sweep_here(STUDY, tmp_path)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("on_s3", [False, True])
def test_sweeps_that_record_at_once_keep_each_others_cells(tmp_path, s3, on_s3):
    out = s3.new_folder() if on_s3 else tmp_path
    outcomes = [sweep_here(STUDY, out, models=[name], stop_after=1) for name in STUDY.models]
    with ThreadPoolExecutor(len(outcomes)) as threads:
        list(threads.map(Schedule.record, [outcome.schedule for outcome in outcomes]))
    assert outcomes[0].results.runs["model"].to_list() == list(STUDY.models)


def test_the_claim_of_a_killed_writer_is_cleared(tmp_path):
    Folder(tmp_path).write("study/claims/killed", b"")
    os.utime(tmp_path / "study/claims/killed", (0, 0))
    with index_lock(Folder(tmp_path), "study"):
        assert len(list(tmp_path.glob("study/claims/*"))) == 1
    assert not list(tmp_path.glob("study/claims/*"))
