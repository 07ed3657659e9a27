"""A command that is stopped, killed or refused by a disk leaves nothing in the way of its rerun."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pytest

from gele_ray import InputError, load_model
from gele_ray.cli.main import guarded, main
from gele_ray.common import cache
from gele_ray.common.errors import StorageError
from gele_ray.export.folder import new_folder
from gele_ray.export.outputs import output_file, write_outputs
from gele_ray.store.folder import Folder
from tests.cluster.harness import can_hide_folders
from tests.support import ROOT, python

RELEASED = ROOT / "tests/released/format-1"
EXPORT = ["export", str(RELEASED / "results"), "--model=LSVM", "--to=out"]
PREDICT = ["predict", str(RELEASED / "LSVM"), "in.txt", "--out=out/labels.csv"]
WRITTEN = {
    "export": ["README.md", "model.json", "weights.safetensors"],
    "predict": [".labels.csv.gele-ray", "labels.csv"],
}
# Runs a command, which gets the signal as it reads back a file that it has just written.
SIGNALLED = """
import os, sys
from gele_ray.cli.main import main

def hook(event, given):
    if event == "open" and "/out/" in str(given[0]) and given[1] in ("r", "r+"):
        os.kill(os.getpid(), int(sys.argv[1]))

sys.addaudithook(hook)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("so good\nso bad\n")
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("command", "number"),
    [(EXPORT, signal.SIGTERM), (PREDICT, signal.SIGHUP), (EXPORT, signal.SIGKILL)],
)
def test_a_signal_leaves_nothing_in_the_way(out, command, number):
    ended = python("-c", SIGNALLED, int(number), *command)
    if number == signal.SIGKILL:
        assert ended.returncode == -number and names(out)
    else:
        assert (ended.returncode, ended.stderr.splitlines()[-1]) == (130, "Stopped.")
        assert not names(out)
    assert main(command) == 0 and names(out) == WRITTEN[command[0]]


def test_a_second_signal_spares_the_clean_up_and_an_ignored_one_stays_ignored():
    done = []

    def command():
        try:
            signal.raise_signal(signal.SIGHUP)
            done.append("worked")
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            done.append("cleaned up")

    usual = signal.signal(signal.SIGTERM, own := lambda *_: None)
    hang_up = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert (guarded(command), done) == (130, ["worked", "cleaned up"])
        assert signal.getsignal(signal.SIGTERM) is own
    finally:
        signal.signal(signal.SIGTERM, usual)
        signal.signal(signal.SIGHUP, hang_up)


def after_each_move(patch, action):
    def followed(move):
        return lambda *given: (move(*given), action())[0]

    for owner, name in ((Path, "rename"), (Path, "replace"), (Folder, "write")):
        patch.setattr(owner, name, followed(getattr(owner, name)))


def as_kills_leave_it(work):
    """Copies of the working folder, as it is after each file that `work` puts in place."""
    here, copies = Path.cwd(), []

    def copy():
        copies.append(shutil.copytree(here, here.with_name(f"{here.name}-killed-{len(copies)}")))

    with pytest.MonkeyPatch.context() as patch:
        after_each_move(patch, copy)
        work()
    return copies


def test_an_export_that_is_killed_between_its_files_is_no_model_and_is_replaced(monkeypatch):
    first, second, whole = as_kills_leave_it(lambda: main(EXPORT))
    monkeypatch.chdir(whole)
    assert main(EXPORT) == 2 and load_model("out").predict(["so good"])
    monkeypatch.chdir(second)
    assert not Path("out/model.json").exists()
    assert main(EXPORT) == 0 and names(second / "out") == WRITTEN["export"]
    monkeypatch.chdir(first)
    Path("out/README.md").write_text("mine")
    assert main(EXPORT) == 2 and Path("out/README.md").read_text() == "mine"


def test_an_export_that_is_stopped_between_its_files_takes_them_back(out, monkeypatch):
    def stop():
        raise KeyboardInterrupt

    after_each_move(monkeypatch, stop)
    assert main(EXPORT) == 130 and not names(out)


def test_a_killed_export_to_a_new_folder_is_cleared_away_and_a_neighbours_is_not(tmp_path, out):
    with new_folder(out / "a") as home:
        (home / "file").touch()
        killed = shutil.copytree(out, tmp_path / "killed")
        with new_folder(out / "b"):
            pass
    with new_folder(killed / "a"):
        pass
    assert (names(out), names(out / "a"), names(killed)) == (["a", "b"], ["file"], ["a"])


def test_a_folder_of_the_users_is_not_taken_for_scratch(out, capsys):
    (out / ".export-settings").mkdir()
    (mine := out / ".export-settings/mine.txt").touch()
    assert main(EXPORT) == 2 and "holds .export-settings" in capsys.readouterr().err
    assert mine.exists()


def test_predictions_that_are_killed_at_any_point_can_be_made_again(monkeypatch):
    assert main(PREDICT) == 0
    Path("in.txt").write_text("the second input\n")
    copies = as_kills_leave_it(lambda: main(PREDICT))
    assert len(copies) == 2
    for copy in copies:
        monkeypatch.chdir(copy)
        Path("in.txt").write_text("the third input\n")
        assert main(PREDICT) == 0 and names(copy / "out") == WRITTEN["predict"]
        assert "the third input" in Path("out/labels.csv").read_text()


def test_splits_that_are_killed_between_their_files_can_be_written_again(monkeypatch):
    Path("in.csv").write_text("text,label\n" + "".join(f"w{n} so,{n % 2}\n" for n in range(60)))
    split = ["data", "split", "in.csv", "--to=out"]
    *unfinished, _ = as_kills_leave_it(lambda: main(split))
    assert any(list(copy.glob("out/*.csv")) for copy in unfinished)
    for copy in unfinished:
        monkeypatch.chdir(copy)
        assert main(split) == 0
        assert names(copy / "out") == ["test.csv", "train.csv", "validation.csv"]


@pytest.mark.parametrize("remove_others", [False, True])
def test_tables_that_are_killed_at_any_point_can_be_written_again(remove_others):
    def write(folder, files, content):
        write_outputs(Folder(folder), dict.fromkeys(files, content), "record", remove_others)

    write("out", "ab", b"first")
    copies = as_kills_leave_it(lambda: write("out", "bcd", b"second"))
    assert len(copies) >= 4
    for copy in copies:
        write(copy / "out", "abc", b"third")
        assert {(copy / "out" / name).read_bytes() for name in "abc"} == {b"third"}
        assert not (remove_others and (copy / "out/d").exists())


def test_a_place_that_is_being_written_is_refused_and_its_writer_goes_on(out, capsys):
    with new_folder(out) as home:
        (home / "file").touch()
        assert main(EXPORT) == 2
    with output_file(out / "labels.csv") as scratch:
        scratch.write_text("first")
        assert main(PREDICT) == 2
    assert capsys.readouterr().err.count("Another command is writing") == 2
    assert (out / "file").exists() and (out / "labels.csv").read_text() == "first"


def test_an_export_replaces_nothing_that_appeared_while_it_was_made(out):
    with pytest.raises(InputError, match="is there already"), new_folder(out) as home:
        (home / "README.md").write_text("a card")
        (out / "README.md").write_text("mine")
    assert names(out) == ["README.md"] and (out / "README.md").read_text() == "mine"


@pytest.mark.skipif(not can_hide_folders(), reason="needs root, to mount a disk")
def test_a_disk_that_takes_nothing_is_named_with_the_way_out(tmp_path):
    causes = {
        "ro": "Cannot write to {}: its disk is read-only. Make it writable.",
        "full": "The disk of {} is full. Free some space there.",
    }
    mount = (
        "mkdir ro full && mount -t tmpfs -o ro tmpfs ro && mount -t tmpfs -o size=4k tmpfs full "
        '&& echo >full/file && exec "$@"'
    )
    Path("in.csv").write_text("text,label\n" + "".join(f"w{n} so,{n % 2}\n" for n in range(60)))
    script, expected = ["import os", "from gele_ray.cli.main import main"], []
    for name, cause in causes.items():
        disk = tmp_path / name
        script += [
            f"os.environ['GELE_RAY_CACHE'] = {name!r}",
            f"assert main({[*PREDICT[:-1], '--out=labels.csv']}) == 0  # which needs no cache",
            "assert main(['data', 'split', 'in.csv', '--to=splits']) == 1",
        ]
        way_out = "Or set GELE_RAY_CACHE to another folder."
        expected.append(f"error: {cause.format(f'the cache {disk}')} {way_out}")
        for words, place in (
            ([*EXPORT[:-1], "--to"], disk / "model"),
            ([*PREDICT[:-1], "--out"], disk / "labels.csv"),
            ([*PREDICT[:-1], "--out"], disk / "labels.parquet"),
        ):
            script.append(f"assert main({[*words, str(place)]}) == 1")
            expected.append(f"error: {cause.format(place)} Or choose another place for the output.")
    script.append("assert {*os.listdir('full')} <= {'file', 'splits'}  # the cache's own folder")
    done = python("-c", "\n".join(script), before=["unshare", "--mount", "sh", "-c", mount, "-"])
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stderr.splitlines() if line.startswith("error")] == expected


def test_a_cache_that_cannot_be_made_is_named_and_spares_a_files_digest(monkeypatch):
    monkeypatch.setenv("GELE_RAY_CACHE", "in.txt")
    monkeypatch.setattr(cache, "REHASH_BELOW_BYTES", 0)
    assert len(cache.file_digest(Path("in.txt"))) == 64
    with pytest.raises(StorageError, match=r"needs a folder.* set GELE_RAY"), cache.locked("a"):
        pass


@pytest.mark.parametrize(
    ("number", "path", "said"),
    [
        (errno.EACCES, "{cache}/downloads", "the cache {cache}: you do not have permission."),
        (errno.EROFS, "/disk/study.py", "Cannot write to /disk/study.py: its disk is read-only."),
        (errno.ENOSPC, "", "the output, the cache {cache} or the temporary folder"),
        (errno.ENOENT, "/disk/in.csv", "No such file or directory: '/disk/in.csv'"),
    ],
)
def test_any_other_write_that_fails_is_explained(private_cache, capsys, number, path, said):
    def command():
        raise OSError(number, os.strerror(number), path.format(cache=private_cache) or None)

    assert guarded(command) == 1 and said.format(cache=private_cache) in capsys.readouterr().err
