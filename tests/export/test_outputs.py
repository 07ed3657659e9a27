"""A command that writes where the user says replaces only its own earlier output."""

import os
import shutil
from pathlib import Path

import pytest

from gele_ray import load_model
from gele_ray.cli.main import main
from tests.support import ROOT

RELEASED = ROOT / "tests/released/format-1"


@pytest.fixture(params=["out.csv", "out.tsv", "out.jsonl", "out.parquet", "out.html"])
def command(request, tmp_path, monkeypatch):
    """The output's path, and a function that writes it for a text."""
    monkeypatch.chdir(tmp_path)
    out, model = Path(request.param), str(RELEASED / "LSVM")

    def write(text):
        if out.suffix == ".html":
            return main(["explain", model, text, f"--html={out}"])
        Path("in.txt").write_text(text)
        return main(["predict", model, "in.txt", f"--out={out}"])

    return out, write


def test_its_own_output_is_replaced_until_it_is_edited(command):
    out, write = command
    out.touch()  # as mktemp leaves it
    assert write("first") == write("second") == 0 and b"second" in out.read_bytes()
    out.write_bytes(edited := out.read_bytes().replace(b"second", b"mended"))
    assert write("third") == 2 and out.read_bytes() == edited


@pytest.mark.parametrize("linked", [False, True])
def test_another_file_is_kept(command, linked, capsys):
    out, write = command
    (mine := Path("mine") if linked else out).write_text("text,predicted,confidence\n")
    if linked:
        out.symlink_to(mine)
    assert write("a text") == 2 and f"{out} is there already" in capsys.readouterr().err
    assert out.read_text() == "text,predicted,confidence\n" and out.is_symlink() == linked


@pytest.mark.parametrize("to", [".", "../here", "../link", "new/.."])
def test_an_export_into_the_working_folder_leaves_it_in_place(tmp_path, monkeypatch, to):
    (here := tmp_path / "here").mkdir()
    (tmp_path / "link").symlink_to(here)
    monkeypatch.chdir(here)
    export = ["export", str(RELEASED / "results"), "--model=LSVM", "--to"]
    assert main([*export, to]) == 0
    assert sorted(os.listdir()) == ["README.md", "model.json", "weights.safetensors"]  # noqa: PTH208
    assert load_model(".").predict(["a text"])
    assert main([*export, to]) == main([*export, ".."]) == 2


def test_a_report_elsewhere_replaces_and_removes_only_its_own_files(tmp_path, no_figures):
    results = shutil.copytree(RELEASED / "results", tmp_path / "results")
    (home := tmp_path / "paper/study").mkdir(parents=True)
    report = ["report", str(results), f"--out={home.parent}"]
    (home / "effects.csv").write_text("mine")  # this report has no such table
    assert main([*report, "--replication"]) == main(report) == 0
    assert (home / "effects.csv").read_text() == "mine" and not (home / "replication.md").exists()
    (home / "methods.tex").write_text("edited")
    assert main(report) == 2 and (home / "methods.tex").read_text() == "edited"


def test_clearing_the_cache_leaves_the_users_files_in_folders_of_the_same_name(private_cache):
    mine = [private_cache / "splits/train.csv", private_cache / "features/v1/table.arrow"]
    for path in (*mine, ours := private_cache / f"splits/{'0f' * 12}.json"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert main(["cache", "clear"]) == 0
    assert all(path.exists() for path in mine) and not ours.exists()
