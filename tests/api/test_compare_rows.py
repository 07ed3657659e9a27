"""What `compare` makes of the names in `--models`, and of a Hub that refuses or is not there."""

import csv
import shutil
import threading
from collections import Counter
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gele_ray import InputError, Row, Study, read_results, run_study
from gele_ray.api.compare_rows import curve_comparisons, offered_rows
from gele_ray.features.languages import Languages
from gele_ray.models import Blend, Embeddings, FineTuned, NaiveBayes, ZeroShot
from tests.support import Listed, python
from tests.tiny import labelled


def models(names=None, quick=False, class_sizes=(500, 500)):
    rows = offered_rows(names, list(class_sizes), Languages({"train": Counter(en=1000)}), quick)
    return {name: getattr(row, "model", row) for name, row in rows.items()}


def test_setfit_joins_the_default_rows_only_where_classes_are_small():
    assert "MiniLM:setfit" in models(class_sizes=[8, 30, 900])
    assert "MiniLM:setfit" not in models(class_sizes=[8, 300, 900])


def test_quick_keeps_the_cheap_rows():
    encoders = ["MiniLM", "MiniLM:layers", "E5", "E5:layers"]
    assert list(models(quick=True)) == ["LSVM", "MNB", "NGRAM", *encoders, "Blend"]
    with pytest.raises(InputError, match="not quick"):
        models(["E5:lora"], quick=True)


def test_the_encoder_for_the_language_of_most_texts_comes_first():
    for english, first in ((700, "MiniLM"), (300, "MiniLM-multilingual")):
        languages = Languages({"train": Counter(en=english, de=1000 - english)})
        assert list(offered_rows(None, [500, 500], languages))[3] == first


def test_a_hub_name_or_folder_is_a_row_named_as_it_was_typed(tiny_bert):
    assert models(["a/b", "a/b:ft", "a/b:lora", f"{tiny_bert}:zero-shot", "roberta-base"]) == {
        "a/b": Embeddings("a/b"),
        "a/b:ft": FineTuned("a/b"),
        "a/b:lora": FineTuned("a/b", lora=8),
        f"{tiny_bert}:zero-shot": ZeroShot(tiny_bert),
        "roberta-base": Embeddings("roberta-base"),
    }


@pytest.mark.parametrize(
    ("typed", "meant"), [("minilm", "MiniLM"), ("NGRAMS", "NGRAM"), ("a/b:lroa", "lora")]
)
def test_a_misspelt_row_names_the_nearest(typed, meant):
    with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
        models([typed])


def compare(folder, port, names):
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *labelled(100, 0)])
    flags = ["--models", names, "--trials", "0", "--executor", "serial", "--max-epochs", "1"]
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(folder / "hub")}
    return python("-m", "gele_ray.cli.main", "compare", "t.csv", *flags, cwd=folder, **hub)


@pytest.fixture
def empty_hub():
    """A Hub that knows no model. Yields its port, and the paths that it was asked for."""
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(401)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, asked
        server.shutdown()


def test_a_name_that_the_hub_does_not_know_fails_before_any_training(tmp_path, empty_hub):
    done = compare(tmp_path, empty_hub[0], "MNB,someone/misspelt")
    assert done.returncode == 2 and "has no model 'someone/misspelt'" in done.stderr
    assert not list(tmp_path.glob("results/runs/*"))


def test_rows_at_hand_never_ask_the_hub_and_the_others_are_dashes(tmp_path, tiny_bert, empty_hub):
    port, asked = empty_hub
    done = compare(tmp_path, port, f"MNB,E5,{tiny_bert},{tiny_bert}:lora")
    assert done.returncode == 0, done.stderr
    assert "Left as dashes: E5. Could not download" in done.stderr
    assert read_results(tmp_path / "results").scores["model"].n_unique() == 3
    assert {path.split("/")[4] for path in asked if "/models/" in path} == {"e5-small-v2"}
    assert not [path for path in asked if "kernel" in path or tiny_bert.name in path]


@pytest.mark.parametrize("order", [1, -1])
def test_one_encoder_frozen_and_fine_tuned_is_downloaded_for_both(
    tmp_path, tiny_bert, monkeypatch, order
):
    remote = shutil.copytree(tiny_bert, tmp_path / "remote")
    (remote / "modules.json").write_text(
        '[{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},'
        '{"idx": 1, "name": "1", "path": "1_Pooling", '
        '"type": "sentence_transformers.models.Pooling"}]'
    )
    (remote / "1_Pooling").mkdir()
    (remote / "1_Pooling/config.json").write_text('{"word_embedding_dimension": 16}')
    cached = tmp_path / "hub/models--a--b"

    def snapshot_download(_, allow_patterns):
        (cached / "refs").mkdir(parents=True, exist_ok=True)
        (cached / "refs/main").write_text("0" * 40)
        for path in remote.rglob("*.*"):
            if any(fnmatch(str(name := path.relative_to(remote)), own) for own in allow_patterns):
                (copy := cached / "snapshots" / ("0" * 40) / name).parent.mkdir(0o777, True, True)
                shutil.copy(path, copy)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cached.parent))
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: None)
    rows = [("frozen", Embeddings("a/b")), ("tuned", FineTuned("a/b", max_epochs=1))]
    data = Listed({split: labelled(40, 0) for split in ("train", "validation", "test")})
    study = Study(datasets=[data], models=dict(rows[::order]), seeds=1)
    runs = run_study(study, out=tmp_path / "results", executor="serial", trials=0).runs
    assert sorted(runs.filter(stage="final").select("model", "status").rows()) == [
        ("frozen", "done"),
        ("tuned", "done"),
    ]


@pytest.mark.parametrize("baseline", ["MNB", "Blend"])
def test_on_a_learning_curve_a_blend_meets_only_whole_rows(baseline):
    rows = {"MNB": Row(NaiveBayes()), "Blend": Blend()}
    pairs = [set(pair) for pair in curve_comparisons(rows, baseline, [100, 300])]
    assert pairs == [{"MNB", "Blend"}, {"MNB@300", "MNB"}]
