import csv
import json
import shutil

import numpy as np
import polars as pl
import pytest

from analysis.make_tables import make_tables
from gele_ray import InputError, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import benchmark, labelled_texts
from gele_ray.schedule.cell_spec import capped
from tests.custom_models import FAMILIES, every_family
from tests.support import TINY, Listed, python, sweep_here
from tests.tiny import BAD, GOOD, labelled, write_benchmarks

pytestmark = pytest.mark.xdist_group("export")

DATA = Listed(
    {
        name: labelled(150 if name == "train" else 30, name)
        for name in ("train", "validation", "test")
    }
)
TEXTS = [text for text, _ in DATA.splits["test"]]
PREDICT = """
import json, os, socket, sys
socket.socket.connect = None
sys.modules["ray"] = None  # importing it would raise
from gele_ray import load_model
folders, texts = json.loads(sys.argv[1])
models = (load_model(f, trust_code=os.path.exists(f"{f}/source")) for f in folders)
print(json.dumps([model.probabilities(texts).tolist() for model in models]))
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory, tiny_bert, tiny_elmo):
    """Every family's folder and stored test scores. All that they were made from is deleted."""
    folder, gone = tmp_path_factory.mktemp("exported"), tmp_path_factory.mktemp("gone")
    weights = [shutil.copytree(own, gone / own.name) for own in (tiny_bert, tiny_elmo)]
    models = {name: capped(model, 3) for name, model in every_family(*weights).items()}
    models["Attention-CNN-S"] = models["CNN"].but(encoder1="attention", widths=(1, 3), max_epochs=6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(gone / "cache"))
        sweep_here(Study(datasets=[DATA], models=models, seeds=1), gone / "results")
        shutil.rmtree(gone / "cache")
        for name in models:
            assert (
                main(["export", str(gone / "results"), "--model", name, "--to", str(folder / name)])
                == 0
            )
    stored = read_results(gone / "results").predictions().filter(split="test")
    shutil.rmtree(gone)
    return folder, stored


def test_every_family_gives_its_stored_scores_in_a_new_process(exported, tmp_path):
    folder, stored = exported
    request = json.dumps([[str(folder / name) for name in FAMILIES], [*TEXTS, ""]])
    done = python(
        "-c", PREDICT, request, cwd=tmp_path, PYTHONPATH="", GELE_RAY_CACHE=str(tmp_path / "c")
    )
    assert done.returncode == 0, done.stderr
    for name, scores in zip(FAMILIES, json.loads(done.stdout), strict=True):
        expected = stored.filter(model=name)["scores"].to_list()
        np.testing.assert_allclose(scores[:-1], expected, atol=1e-4, err_msg=name)
        assert sum(scores[-1]) == pytest.approx(1)
    assert not (tmp_path / "c").exists()


def predict(exported, source, out, *flags):
    return main(["predict", str(exported[0] / "LSVM"), str(source), "--out", str(out), *flags])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_predict_keeps_every_row_in_order(exported, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("gele_ray.export.predict_file.CHUNK_ROWS", 4)
    rows = [[f"{i:03}", text, "old"] for i, text in enumerate([*TEXTS, "", "two\nlines", "=1+1"])]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "message", "predicted"], *rows, ["", "", ""]])
    out = tmp_path / f"out{suffix}"
    assert predict(exported, tmp_path / "in.csv", out) == 0
    if spreadsheet := suffix.endswith("sv"):
        found = pl.read_csv(out, separator="," if suffix == ".csv" else "\t", infer_schema=False)
    else:
        found = pl.read_ndjson(out) if suffix == ".jsonl" else pl.read_parquet(out)
    assert found.columns == ["id", "message", "predicted_input", "predicted", "confidence"]
    rows[-1][1] = "'" * spreadsheet + "=1+1"
    assert [list(row[:3]) for row in found.fill_null("").rows()] == [*rows, ["", "", ""]]
    stored = exported[1].filter(model="LSVM")
    assert found["predicted"][:30].to_list() == stored["predicted"].to_list()
    unanswered = found["predicted"].fill_null("") == ""
    assert unanswered.arg_true().to_list() == [30, 33]
    assert not any(found["confidence"])  # 30 validation texts are too few


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        (
            "in.txt",
            "so good, so fine\n\nso bad, so poor\n",
            ["so good, so fine", "", "so bad, so poor"],
        ),
        ("in.csv", 'text\n"so good, so fine"\n\nbad\n', ["so good, so fine", "", "bad"]),
        ("in.txt", "1 so good\n0 so bad\n", ["so good", "so bad"]),
        ("in.jsonl", '{"id": 1, "text": null}\n{"id": 2, "text": "so good"}\n', [None, "so good"]),
    ],
)
def test_predict_on_files_without_labels(exported, tmp_path, name, content, texts):
    (tmp_path / name).write_text(content)
    assert predict(exported, tmp_path / name, tmp_path / "out.jsonl") == 0
    assert pl.read_ndjson(tmp_path / "out.jsonl")["text"].to_list() == texts


def test_a_bad_input_costs_no_earlier_output(exported, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n')
    assert predict(exported, tmp_path / "in.jsonl", tmp_path / "out.csv") == 0
    before = {path: path.read_bytes() for path in tmp_path.glob("*out.csv*")}
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n' + json.dumps({"text": "x" * 1_000_001}))
    assert predict(exported, tmp_path / "in.jsonl", tmp_path / "out.csv") == 2
    assert predict(exported, tmp_path / "out.csv", tmp_path / "out.csv") == 2
    (tmp_path / "in.jsonl").unlink()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["Attention-CNN-S", "MNB"])
@pytest.mark.parametrize(("cue", "label"), [(GOOD[0], "1"), (BAD[1], "0")])
def test_explain_marks_the_word_that_decides(exported, name, cue, label):
    why = load_model(exported[0] / name).explain(
        f"the film was very {cue} and so it was the camera"
    )
    assert why.predicted == label and cue in why.phrases[0][0]
    decisive = why.highlight().decisive
    assert decisive[why.words.index(cue)] and sum(decisive) <= 5 and not decisive[-1]
    assert (why.attention and sum(why.attention)) == (None if name == "MNB" else pytest.approx(1))


def test_the_credits_add_up_to_the_lead_over_a_text_of_median_windows(exported):
    model, seen = load_model(exported[0] / "own Encoder2", trust_code=True), []
    network = model._scorer.classifier.network
    network.encoder2.own.module.register_forward_hook(lambda *call: seen.append(call[2][0]))
    why = model.explain(TEXTS[0])
    gain = network.head(seen[-1].amax(dim=0)) - network.head(seen[-1].median(dim=0).values)
    best = model.classes.index(why.predicted)
    assert sum(why.weights) == pytest.approx((gain[best] - gain[1 - best]).item(), abs=1e-4)


@pytest.mark.parametrize("name", ["Attention-DRNN-A", "frozen"])
@pytest.mark.parametrize("text", ["", "<script>good</script> \x1b[2J {} & 字"])
def test_explain_in_the_terminal_and_as_html(exported, tmp_path, capsys, name, text):
    assert main(["explain", str(exported[0] / name), text, "--html", str(tmp_path / "e.html")]) == 0
    out, page = capsys.readouterr().out, (tmp_path / "e.html").read_text()
    assert "[decided] by" in out and "\x1b" not in out
    assert "<script" not in page and ("&lt;" in page) == bool(text)
    assert out.startswith("No text, so no prediction.") == (not text)


def test_a_changed_or_newer_folder_is_refused(exported, tmp_path):
    copy = shutil.copytree(exported[0] / "torch", tmp_path / "copy")
    source = copy / "source/code/part1.py"
    source.write_text(source.read_text() + "# edited")
    with pytest.raises(InputError, match=r"part1\.py is missing or changed"):
        load_model(copy)
    (copy / "model.json").write_text('{"format": 4}')
    with pytest.raises(InputError, match="export format 4"):
        load_model(copy)


def test_the_exported_run_is_the_best_on_validation_and_knows_its_columns(tmp_path, capsys):
    rows = [
        {"a": text, "b": f"more words {i}", "y": y} for i, (text, y) in enumerate(labelled(200, 0))
    ]
    data = labelled_texts(rows, text=["a", "b"], label="y")
    study = Study(datasets=[data], models={"m": TINY.but(max_epochs=1)}, seeds=4)
    sweep_here(study, tmp_path / "none", keep_weights="none", seeds=1)
    assert main(["export", str(tmp_path / "none"), "--to", str(tmp_path / "m")]) == 2
    assert "--seeds 2 --keep-weights all" in capsys.readouterr().err
    runs = sweep_here(study, tmp_path, keep_weights="all").results.runs
    read_results(tmp_path).export(tmp_path / "m")
    origin = json.loads((tmp_path / "m/model.json").read_text())["origin"]
    assert runs["validation_score"].n_unique() > 1
    assert origin["seed"] == runs["seed"][runs["validation_score"].arg_max()]
    assert main(["export", str(tmp_path), "--to", str(tmp_path / "m")]) == 2  # never overwritten
    pl.DataFrame(rows).write_parquet(tmp_path / "in.parquet")
    arguments = [str(tmp_path / name) for name in ("m", "in.parquet")]
    assert main(["predict", *arguments, "--out", str(tmp_path / "out.parquet")]) == 0
    assert "the text is 'a' + 'b'" in capsys.readouterr().err


def test_gele_table6_needs_the_results_folder_alone(tmp_path, private_cache):
    data = write_benchmarks(tmp_path / "data")
    models = {"CNN": TINY, "Attention-CNN-S": TINY.but(encoder1="attention")}
    study = Study(datasets=[benchmark("ag_news")], models=models, seeds=1)
    sweep_here(study, tmp_path / "results", "table4", data=data)
    shutil.rmtree(data)
    shutil.rmtree(private_cache)
    make_tables(str(tmp_path / "results"), None)
    table = (tmp_path / "results/tables/gele_table6.md").read_text()
    rows = [line for line in table.splitlines() if line.startswith("| AG")]
    assert len(rows) == 2 and all("(right)" in row or "(wrong)" in row for row in rows)
    assert "**" in "".join(rows) and "an illustration, not evidence" in table
