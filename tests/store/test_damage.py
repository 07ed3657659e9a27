"""Whatever file is damaged, the next command gives the undamaged result or a clear error."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune

from gele_ray import InputError, Row, Search, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.common import cache, checksums
from gele_ray.common.errors import CacheError
from gele_ray.data import distant_cue
from gele_ray.models import NaiveBayes
from gele_ray.models.gele.learner import GeleLearner
from gele_ray.report.files import refresh_report
from gele_ray.results.comparisons import Comparisons
from gele_ray.store.examples import SCHEMA, read_examples, write_examples
from gele_ray.store.files import DamagedError, to_parquet
from gele_ray.store.folder import Folder
from gele_ray.store.studies import read_study
from gele_ray.training import checkpoints, run
from tests.support import TINY, Scripted, numbered, sweep_here, untimed

pytestmark = pytest.mark.xdist_group("damage")

MODELS = {"CNN": Row(TINY, space={}), "MNB": Row(NaiveBayes(), {"alpha": tune.choice([0.5, 1])})}
STUDY = Study(datasets=[distant_cue(48)], models=MODELS, search=Search(), seeds=2)

places = st.integers(0, 99_999).map(lambda n: n * 7919 % 100_000 / 100_000)  # spread over the file
damages = st.one_of(
    st.tuples(st.just("cut"), places),
    st.tuples(st.just("zeroed"), places),
    st.tuples(
        st.just("changed"), st.lists(st.tuples(places, st.integers(1, 255)), min_size=1, max_size=3)
    ),
)


def damage(path, how):
    (kind, where), content = how, bytearray(path.read_bytes())
    if kind == "changed":
        for place, mask in where:
            content[int(place * len(content))] ^= mask
    else:
        start = int(where * len(content))
        content[start : start + 512] = bytes(len(content[start : start + 512]))
        content = content[:start] if kind == "cut" else content
    path.write_bytes(content)


def numbers(out):
    found = read_results(out)
    runs = found.runs.drop("path", "seconds", "details")
    return runs.rows(), found.predictions().rows(), found.verdicts.rows(), untimed(found)


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    return sorted(path.relative_to(folder) for path in found)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A folder with a whole study's `cache` and `results`, and the checkpoint of `stopped`."""
    home = tmp_path_factory.mktemp("swept")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(home / "cache"))
        refresh_report(Comparisons(sweep_here(STUDY, home / "results").results))
        patch.setattr(checkpoints, "EVERY_SECONDS", 0)
        patch.setattr(GeleLearner, "reseed", stop_after_a_checkpoint(GeleLearner.reseed, home))
        with pytest.raises(KeyboardInterrupt):
            sweep_here(STUDY, home / "stopped")
    return home, numbers(home / "results")


def stop_after_a_checkpoint(reseed, home):
    def stop(learner, seed):
        if any(home.glob("stopped/checkpoints/*")):
            raise KeyboardInterrupt
        reseed(learner, seed)

    return stop


def copy_with_damage(home, part, data, scratch):
    copy = shutil.copytree(home, Path(scratch, "copy"))
    os.environ["GELE_RAY_CACHE"] = str(copy / "cache")
    damage(copy / part / data.draw(st.sampled_from(files_in(copy / part))), data.draw(damages))
    return copy


@settings(max_examples=30)
@given(st.data())
def test_a_damaged_cache_gives_the_undamaged_result(swept, data):
    with tempfile.TemporaryDirectory() as scratch:
        copy = copy_with_damage(swept[0], "cache", data, scratch)
        sweep_here(STUDY, copy / "new")
        assert numbers(copy / "new") == swept[1]


@settings(max_examples=10)
@given(st.data())
def test_a_damaged_checkpoint_gives_the_undamaged_result(swept, data):
    with tempfile.TemporaryDirectory() as scratch:
        copy = copy_with_damage(swept[0], "stopped/checkpoints", data, scratch)
        sweep_here(STUDY, copy / "stopped")
        assert numbers(copy / "stopped") == swept[1]


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["results", "results/studies"]), st.booleans())
def test_a_damaged_results_folder_never_gives_another_number(swept, data, part, filtered):
    with tempfile.TemporaryDirectory() as scratch:
        out = copy_with_damage(swept[0], part, data, scratch) / "results"
        if filtered and not has_damaged_index(out):  # which would lose the other model's cell
            with suppress(InputError):
                sweep_here(STUDY, out, models=["MNB"])
        with suppress(InputError):
            assert numbers(out) == swept[1]
        if (out / "format.json").read_bytes() == b'{"version": 2}':
            sweep_here(STUDY, out)
            assert numbers(out) == swept[1]


def has_damaged_index(out):
    try:
        return not read_study(Folder(out), "study")
    except DamagedError:
        return True


@pytest.mark.parametrize("name", ["report.html", "scores.csv", "report.json"])
def test_a_damaged_table_is_written_again(swept, tmp_path, name):
    out = shutil.copytree(swept[0] / "results", tmp_path / "results")
    whole = (path := out / "studies/study" / name).read_bytes()
    damage(path, ("changed", [(0.5, 1)]))
    refresh_report(Comparisons(sweep_here(STUDY, out).results))
    assert path.read_bytes() == whole


def test_a_damaged_run_table_is_joined_again_and_a_lost_run_is_named(swept, tmp_path, capsys):
    out = shutil.copytree(swept[0] / "results", tmp_path / "results")
    lost = read_results(out).runs.filter(model="CNN")["path"][0]
    (out / "studies/study/runs.parquet").write_bytes(b"")
    assert numbers(out) == swept[1]
    shutil.rmtree(out / lost)
    assert (main(["report", str(out)]), main(["status", str(out)])) == (2, 0)
    assert "a run of CNN on distant_cue, is missing or damaged" in capsys.readouterr().err


@settings(max_examples=30)
@given(st.data())
def test_a_damaged_export_is_refused(swept, data):
    with tempfile.TemporaryDirectory() as scratch:
        read_results(swept[0] / "results").export(folder := Path(scratch, "model"), "MNB")
        (folder / "README.md").unlink()  # the model card is the user's to edit
        path = folder / data.draw(st.sampled_from(files_in(folder)))
        whole = path.read_bytes()
        damage(path, data.draw(damages))
        if path.read_bytes() != whole:
            with pytest.raises(InputError):
                load_model(folder)


@given(damages)
def test_stored_examples_are_checked(how):
    rows = pa.table(
        {"split": ["test"], "example": [3], "text": [checksums.BLANK], "group": ["a"], "words": [1]}
    )
    rows = rows.append_column("copy_of", [[2]]).append_column("copied", [[True]])
    rows = rows.append_column("date", [[0]]).cast(SCHEMA)
    with tempfile.TemporaryDirectory() as scratch:
        write_examples(Folder(scratch), "study", "data", [rows])
        assert read_examples(Folder(scratch), "study", "data") == rows
        damage(Path(scratch, "studies/study/examples/data.parquet"), how)
        with suppress(DamagedError):
            assert read_examples(Folder(scratch), "study", "data") == rows


def test_a_cache_that_is_deleted_during_a_sweep_is_named_and_fails_no_run(tmp_path, monkeypatch):
    study = Study(datasets=[numbered()], models={"m": Scripted()}, seeds=2)
    start = Scripted.start

    def delete_the_cache(model, *arguments):
        shutil.rmtree(cache.root(), ignore_errors=True)
        run._opened.cache_clear()
        return start(model, *arguments)

    with monkeypatch.context() as patch, pytest.raises(CacheError, match="deleted or damaged"):
        patch.setattr(Scripted, "start", delete_the_cache)
        sweep_here(study, tmp_path)
    again = sweep_here(study, tmp_path)
    assert len(again.trained) == 1 and again.results.runs["status"].to_list() == ["done"] * 2


def test_what_a_later_release_adds_is_passed_over_unless_the_study_requires_it(swept, tmp_path):
    out = shutil.copytree(swept[0] / "results", tmp_path / "results")
    index, table = out / "studies/study/study.json", out / "studies/study/runs.parquet"
    study = checksums.from_json(index.read_bytes())
    study["cells"][0]["energy"] = {"joules": 1.0}
    index.write_bytes(checksums.to_json({**study, "licence": "any"}))
    table.write_bytes(to_parquet(pl.read_parquet(table).with_columns(later=1).to_arrow()))
    assert numbers(out)[1:] == swept[1][1:]
    index.write_bytes(checksums.to_json({**study, "requires": ["teleportation"]}))
    with pytest.raises(InputError, match=r"uses teleportation.*Upgrade"):
        read_results(out)
