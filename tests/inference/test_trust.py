"""A folder from someone else runs no code unasked."""

import json
import os
import shutil

import pytest
import torch

from analysis.make_tables import make_tables
from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.common import checksums
from gele_ray.common.hashing import hash_file
from gele_ray.models import saved
from tests.released.format_2_studies import FOLDER, shout
from tests.support import TINY, numbered, sweep_here


def marking(path):
    return f"open({str(path)!r}, 'w').close()\n"


def changed(tmp_path, model, files=(), edit=None):
    """A copy of a released export with other files or another model.json, and sound checksums."""
    home = shutil.copytree(FOLDER / "exports" / model, tmp_path / "model")
    about = json.loads((home / "model.json").read_text())
    for name, content in dict(files).items():
        if content is None:
            (home / name).unlink()
            del about["sha256"][name]
        else:
            (home / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            about["sha256"][name] = hash_file(home / name)
    if edit:
        edit(about)
    (home / "model.json").write_bytes(checksums.to_json(about))
    return home


def test_source_runs_only_when_it_is_trusted(tmp_path, capsys):
    name, mark = "source/preprocess_code/__init__.py", tmp_path / "ran"
    source = (FOLDER / "exports/NGRAM" / name).read_text() + marking(mark)
    home = changed(tmp_path, "NGRAM", {name: source})
    (texts := tmp_path / "texts.txt").write_text("a text\n")
    commands = [
        ["explain", str(home), "a"],
        ["predict", str(home), str(texts), f"--out={texts}.csv"],
    ]
    for command in commands:
        assert main(command) == 2 and str(home / name) in capsys.readouterr().err
    with pytest.raises(InputError, match="trust_code=True"):
        load_model(home)
    assert not mark.exists()
    assert [main([*command, "--trust-code"]) for command in commands] == [0, 0] and mark.exists()


def test_a_family_that_would_load_a_skops_file_cannot_pass_without_source(tmp_path):
    def without_source(about):
        about.update(family="sklearn", settings={}, code={})

    with pytest.raises(InputError, match="does not describe a model"):
        load_model(changed(tmp_path, "CNN", edit=without_source))


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "/etc/hostname", "..\\outside"])
def test_a_path_that_leaves_the_folder_is_refused(tmp_path, name):
    (tmp_path / "outside").write_text("")
    listed = {name: hash_file(tmp_path / "outside")}
    with pytest.raises(InputError, match="outside the model's folder"):
        load_model(changed(tmp_path, "CNN", edit=lambda about: about["sha256"].update(listed)))


@pytest.mark.parametrize("kind", ["module", "pickle"])
def test_the_libraries_run_nothing_under_pretrained(tmp_path, kind):
    mark = tmp_path / "ran"

    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(mark),)

    torch.save({"weight": Runs()}, tmp_path / "pickled")
    modules = [{"idx": 0, "name": "0", "path": "", "type": "theirs.Module"}]
    files = {
        "module": {"theirs.py": marking(mark), "modules.json": json.dumps(modules)},
        "pickle": {
            "model.safetensors": None,
            "pytorch_model.bin": (tmp_path / "pickled").read_bytes(),
        },
    }[kind]
    home = changed(tmp_path, "Embeddings", {f"pretrained/{n}": c for n, c in files.items()})
    with pytest.raises(InputError):
        load_model(home).predict(["a text"])
    assert not mark.exists()


def stored_with(monkeypatch, results, name, source):
    """Sweeps a study whose runs store this file as their source."""
    to_json = saved.to_json

    def with_source(model):
        stored = to_json(model)
        stored["code"]["preprocess_code"]["files"] = {name: source}
        return stored

    models = dict.fromkeys(("CNN", "Attention-CNN-S"), Row(TINY, preprocess=shout))
    study = Study(datasets=[numbered(20, "ag_news")], models=models, seeds=1)
    with monkeypatch.context() as patch:
        patch.setattr(saved, "to_json", with_source)
        sweep_here(study, results, "table4")


def test_the_source_in_a_results_folder_is_never_run(tmp_path, monkeypatch):
    results, mark = tmp_path / "results", tmp_path / "ran"
    stored_with(monkeypatch, results, "__init__.py", marking(mark))
    read_results(results).export(tmp_path / "model")
    make_tables(str(results), None)
    assert not mark.exists()
    assert "trust_code=True" in (tmp_path / "model/README.md").read_text()


def test_a_results_folder_cannot_make_an_export_write_elsewhere(tmp_path, monkeypatch):
    stored_with(monkeypatch, tmp_path / "results", "../../../../placed.py", "")
    with pytest.raises(InputError, match="outside the model's folder"):
        read_results(tmp_path / "results").export(tmp_path / "model")
    assert not (tmp_path / "placed.py").exists()
