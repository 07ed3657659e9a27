import json
import pickle
import random
import re
import runpy
import zipfile
from dataclasses import replace
from difflib import SequenceMatcher
from types import SimpleNamespace

import joblib
import numpy as np
import polars as pl
import pytest
import torch
from ray import tune
from safetensors.numpy import load_file
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from gele_ray import InputError, Search, Study, grid, load_model, read_results, training_run
from gele_ray.common.hardware import Hardware
from gele_ray.data import distant_cue, labelled_texts
from gele_ray.models import Blend, NaiveBayes, from_function, from_sklearn
from gele_ray.models.function import files
from gele_ray.report.methods import methods_paragraph
from gele_ray.results.comparisons import Comparisons
from gele_ray.store.folder import Folder
from gele_ray.store.runs import Runs
from gele_ray.study.study_file import load_study
from gele_ray.testing import check_model
from gele_ray.training.feature_files import FeatureFiles
from gele_ray.training.run import execute
from tests.manual.pages import blocks
from tests.models.functions import load, right_on, scripted, train
from tests.support import ROOT, Listed, Scripted, numbered, sweep_here
from tests.tiny import labelled

DATA = Listed({split: labelled(60, n) for n, split in enumerate(["train", "validation", "test"])})
TEST_TEXTS = [text for text, _ in DATA.splits["test"]]


def swept(out, models, data=DATA, search=None, seeds=1, **options):
    study = Study(datasets=[data], models=models, search=search, seeds=seeds, confirm=False)
    return sweep_here(study, out, **options)


def stored_scores(results, model, seed=1):
    path = results.runs.filter(model=model, stage="final", seed=seed)["path"][0]
    rows = pl.read_parquet(results.folder.read(f"{path}/predictions.parquet"))
    return np.array(rows.filter(split="test")["scores"].to_list(), dtype=np.float32)


def exported(out, **options):
    read_results(out).export(out / "export", trust_code=True, calibrate=False, **options)
    return load_model(out / "export", trust_code=True)


def test_a_direct_call_gives_the_studys_predictions(tmp_path):
    results = swept(tmp_path, {"f": from_function(train, hidden=5)}, seeds=2).results
    for seed in (1, 2):
        run = training_run(DATA, seed)
        direct = train(run, hidden=5)(TEST_TEXTS).softmax(1).detach().numpy()
        np.testing.assert_allclose(stored_scores(results, "f", seed), direct, atol=1e-6)
        curve = read_results(tmp_path).epochs().filter(seed=seed)
        assert run.scores == curve["validation_score"].to_list() and curve["loss"].min() > 0
    assert not np.allclose(stored_scores(results, "f", 1), stored_scores(results, "f", 2))

    # Nothing of ours: the same rows, the same seed, and checks that do nothing.
    texts, labels = zip(*DATA.splits["train"], strict=True)
    own = {"texts": texts, "labels": list(map(int, labels)), "classes": "01", "seed": 2}
    for set_seed in (torch.manual_seed, np.random.seed, random.seed):
        set_seed(2)
    plain = train(SimpleNamespace(**own, folder=tmp_path, check=lambda *_: True), hidden=5)
    assert np.array_equal(plain(TEST_TEXTS).softmax(1).detach().numpy(), direct)


def test_it_is_given_the_training_rows_alone_and_keeps_its_files(tmp_path, capsys):
    def spy(run, sizes=(1,), layers=[1], name=None, **more):  # noqa: B006
        public = {k: str(v) for k, v in vars(run).items() if k[0] != "_"}
        seen = [public, run.texts, run.labels.tolist(), repr([sizes, layers, name, more])]
        (run.folder / "logs").mkdir()
        (run.folder / "logs/seen.json").write_text(json.dumps(seen))
        print("chatter")
        return right_on(1)

    model = from_function(spy, sizes=[2, 3], layers=[4], weights={0: 2}, other=None)
    path = swept(tmp_path, {"f": model}, numbered()).results.runs["path"][0]
    public, texts, labels, given = json.loads(
        (tmp_path / path / "files/logs/seen.json").read_text()
    )
    assert list(zip(texts, labels, strict=True)) == [
        (text, "ab".index(label)) for text, label in numbered().splits["train"]
    ]
    assert not re.search(r"(validation|test) \d", str(public))
    assert (public["classes"], public["device"], public["seed"]) == ("['a', 'b']", "cpu", "1")
    assert given == "[(2, 3), [4], None, {'weights': {0: 2}, 'other': None}]"
    assert not tmp_path.joinpath(public["folder"]).exists() and not capsys.readouterr().out


def test_it_is_scored_on_what_it_returns(tmp_path):
    def unchecked(run):
        return right_on(0.8)

    models = grid(from_function(scripted), keeps_best=[False, True])
    results = swept(tmp_path, {**models, "plain": from_function(unchecked)}, numbered()).results
    scores = results.runs.select("validation_score", "test_score", "best_epoch").rows()
    assert scores == [(0.7, 0.7, 3), (0.9, 0.9, 2), (0.8, 0.8, 1)]
    curves = read_results(tmp_path).epochs()["validation_score"].to_list()
    assert curves == [0.6, 0.9, 0.7] * 2 + [0.8]


@pytest.mark.parametrize("obeys", [True, False])
def test_lagging_trials_are_pruned_whatever_was_stored(tmp_path, obeys):
    models = {"f": from_function(scripted, curve=[0.6, 0.7] + [0.8] * (not obeys), obeys=obeys)}
    space = {"x": tune.choice([0.0, 0.01, 0.02, 0.03, 0.2, 0.3, 0.4, 0.5])}
    search = Search(space, trials=8, prune=True)
    live = swept(tmp_path / "live", models, numbered(), search).results.runs
    assert "pruned" in live["status"]
    for path in live.filter(status="pruned")["path"]:
        assert (tmp_path / "live" / path / "files/checks.txt").read_text() == "2 False"
    swept(tmp_path, models, numbered(), replace(search, prune=False))
    again = swept(tmp_path, models, numbered(), search)
    assert not again.trained
    assert again.results.runs["run_id", "status"].equals(live["run_id", "status"])


@pytest.mark.parametrize(
    "model", [from_function(scripted, keeps_best=True), Scripted(curve=(0.6, 0.9, 0.7))]
)
def test_a_report_of_true_prunes_the_run(tmp_path, model):
    cell = swept(tmp_path, {"m": model}, numbered()).schedule.cells[0]
    job, events = cell.spec.search_job({}), []

    def report(event):
        events.append(event)
        return True

    job = replace(job, features=FeatureFiles().of(job))
    run = execute(job, Runs(Folder(tmp_path)), Hardware(), report)
    assert (run.status, run.validation_score, len(events)) == ("pruned", 0.6, 1)
    assert {"epoch", "step", "loss", "share", "texts", "validation_score"} <= events[0].keys()


def test_halving_gives_it_a_part_of_the_rows(tmp_path):
    def counting(run, x=0):
        (run.folder / "rows").write_text(str(len(run.texts)))
        return lambda texts: np.zeros((len(texts), 2))

    search = Search({"x": tune.choice([0, 1, 2])}, trials=3, halving="trials")
    runs = swept(tmp_path, {"f": from_function(counting)}, distant_cue(600), search).results.runs
    rows = [(tmp_path / path / "files/rows").read_text() for path in runs["path"]]
    assert rows == ["200"] * 3 + ["600"]


def test_each_kind_of_answer_is_read_or_fails_its_run_alone(tmp_path):
    def answering(run, kind="probabilities"):
        def predict(texts):
            good = 0.8 * right_on(0.9)(texts) + 0.1
            return {
                "probabilities": good,
                "list": good.tolist(),
                "logits": np.log(good) + 3,
                "tensor": torch.tensor(good, requires_grad=True).log(),
                "output": SimpleNamespace(logits=torch.tensor(good).log().float()),
                "nan": good * np.nan,
                "classes": good.argmax(1),
                "names": [["a", "b"]] * len(texts),
                "mixed": good if texts[0].startswith("validation") else good * 3,
            }[kind]

        return None if kind == "none" else predict

    read = ["probabilities", "list", "logits", "tensor", "output"]
    refused = {
        "nan": "are not finite",
        "classes": "of shape (100, 2), with a row for each text",
        "names": "not a list that is no array of numbers",
        "mixed": "probabilities for some texts and not for others",
        "none": "must give `predict`",
        "crash": "KeyError: 'crash'",
    }
    models = grid(from_function(answering), kind=[*refused, *read])
    results = swept(tmp_path, models, numbered()).results
    expected = 0.8 * right_on(0.9)([text for text, _ in numbered().splits["test"]]) + 0.1
    for kind in read:
        np.testing.assert_allclose(stored_scores(results, f"kind={kind}"), expected, atol=1e-6)
    for kind, said in refused.items():
        (run,) = results.runs.filter(model=f"kind={kind}").rows(named=True)
        assert said in run["cause"] and run["status"] == ("diverged" if kind == "nan" else "failed")
    assert re.search(r"test_function\.py, line \d+, in predict", run["cause"])
    assert re.search(
        r'test_function\.py", line \d+, in predict', json.loads(run["details"])["trace"]
    )


STUDY = """
import numpy as np
from gele_ray import Study
from gele_ray.data import distant_cue
from gele_ray.models import from_function

def scores(texts):
    return np.ones((len(texts), 2))

def one(run):
    return lambda texts: scores(texts) * 1

def other(run):
    return lambda texts: np.ones((len(texts), 2)) * 2

models = {"one": from_function(one), "other": from_function(other)}
study = Study(datasets=[distant_cue(16)], models=models, seeds=2, confirm=False)
"""


def test_a_stopped_study_goes_on_and_an_edit_retrains_its_own_rows(tmp_path):
    def trained(source, **options):
        (file := tmp_path / f"study{len(source)}.py").write_text(source)
        return [job.title for job in sweep_here(load_study(file), tmp_path, **options).trained]

    first, rest = trained(STUDY, stop_after=3), trained(STUDY)
    assert (len(first), len(rest), len({*first, *rest})) == (3, 1, 4)
    assert trained(STUDY.replace("* 2", "* 2  # a comment")) == []
    for before, after, row in [("* 2", "* 20", "other"), ("2))\n", "2)) + 1\n", "one")]:
        assert [title.split()[0] for title in trained(STUDY.replace(before, after))] == [row] * 2


def test_an_export_gives_the_runs_scores_and_holds_no_pickle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pt").write_text("left by the script that it once was")
    outcome = swept(tmp_path, {"f": from_function(train, load, hidden=5)})
    assert outcome.schedule.cells[0].speed
    model, expected = exported(tmp_path), stored_scores(outcome.results, "f")
    np.testing.assert_allclose(model.probabilities(TEST_TEXTS), expected, atol=1e-6)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copy.probabilities(TEST_TEXTS[:1]), expected[:1], atol=1e-6)
    run = tmp_path / outcome.results.runs["path"][0]
    assert [path.name for path in (run / "files").iterdir()] == ["log.txt"]
    (tmp_path / "inner").write_bytes(load_file(run / "weights.safetensors")["torch/model.pt"])
    assert not [name for name in zipfile.ZipFile(tmp_path / "inner").namelist() if "pkl" in name]
    with pytest.raises(InputError, match="trust-code"):
        load_model(tmp_path / "export")


def fit_pipeline(run, fault=None):
    fitted = make_pipeline(CountVectorizer(), LogisticRegression()).fit(run.texts, run.labels)
    joblib.dump(fitted, run.folder / "fitted.joblib", compress=3)
    if fault == "other":
        fitted.fit(run.texts[:10], run.labels[:10])
    if fault == "module":
        torch.save(torch.nn.Linear(1, 1), run.folder / "fitted.joblib")
    return fitted.predict_proba


def load_pipeline(folder):
    return joblib.load(folder / "fitted.joblib").predict_proba


def test_only_the_model_that_was_scored_is_exported(tmp_path):
    models = grid(from_function(fit_pipeline, load_pipeline), fault=[None, "other", "module"])
    results = swept(tmp_path, {**models, "bare": from_function(fit_pipeline)}).results
    assert set(results.runs["status"]) == {"done"}
    refused = {"fault=other": "other scores", "fault=module": "state_dict", "bare": "no `load`"}
    for name, said in refused.items():
        with pytest.raises(InputError, match=said):
            exported(tmp_path, model=name)
    found = exported(tmp_path, model="fault=None").probabilities(TEST_TEXTS)
    np.testing.assert_allclose(found, stored_scores(results, "fault=None"), atol=1e-6)


@pytest.mark.parametrize(
    "stored", [{"file/../outside": b"text"}, {"file/model.bin": pickle.dumps([1])}]
)
def test_weights_that_no_run_wrote_are_not_unpacked(tmp_path, stored):
    arrays = {name: np.frombuffer(content, np.uint8) for name, content in stored.items()}
    with pytest.raises(InputError, match="no run wrote"):
        files.unpack(arrays, tmp_path / "inner")
    assert not list(tmp_path.iterdir())


def test_several_labels_folds_a_blend_and_a_refit(tmp_path):
    rows = [
        {"text": f"{text} n{n}", "label": [label, *(["film"] * ("film" in text))]}
        for n, (text, label) in enumerate(labelled(90, 0))
    ]
    models = {"f": from_function(train, load, epochs=9), "nb": NaiveBayes(), "both": Blend()}
    results = swept(tmp_path, models, labelled_texts(rows), folds=2, max_epochs=6).results
    assert set(results.runs["status"]) == {"done"}
    assert read_results(tmp_path).epochs("f")["epoch"].max() == 6
    model = exported(tmp_path, model="f")
    assert json.loads((tmp_path / "export/model.json").read_text())["origin"]["refit_rows"] == 90
    assert "1" in model.predict(["good great fine good"])[0]


def test_the_methods_say_only_what_is_known(tmp_path):
    def odd(run, lr="slow", max_epochs=2):
        return scripted(run, curve=(0.6, 0.7))

    models = {"f": from_function(odd), "mlp": from_sklearn(MLPClassifier([2])).but(max_iter=3)}
    methods = methods_paragraph(Comparisons(swept(tmp_path, models, numbered()).results))
    assert "function of our own, using lr = slow and max_epochs = 2." in methods
    assert "max_iter = 3" in methods
    assert not re.search("learning rate|batches of|the epochs|Adam|batch_size", methods)


def test_bad_input_is_refused_when_the_row_is_made():
    def needy(run, size):
        torch.manual_seed(0)

    for make, said in [
        (lambda: from_function("train"), r"called as train\(run"),
        (lambda: from_function(lambda: None), r"called as train\(run"),
        (lambda: from_function(train, rl=1), "rl"),
        (lambda: from_function(needy), "needs a value for size"),
        (lambda: from_function(train, lambda folder, size: None), "load needs size"),
        (lambda: from_function(train).but(lr={1: 2}), "To be varied"),
    ]:
        with pytest.raises(InputError, match=said):
            make()
    assert "never reads run.seed" in from_function(needy, size=1).remarks()[0]
    assert not from_function(train).remarks() and not from_function(train).may_fail


def test_a_function_passes_the_contracts_tests():
    check_model(from_function(train, load, epochs=10))
    check_model(from_function(train, epochs=10))


def before_and_after(page):
    ((_, diff),) = blocks(f"docs/{page}.md", "diff")
    return [[line[1:] for line in diff.splitlines() if line[:1] != other] for other in "+-"]


@pytest.mark.parametrize("page", ["tutorials/your-own-model", "recipes/own-code"])
def test_the_manuals_scripts_become_studies_in_ten_lines(tmp_path, monkeypatch, tiny_bert, page):
    script, study = before_and_after(page)
    edits = SequenceMatcher(None, script, study, autojunk=False).get_opcodes()
    assert sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal") <= 10
    monkeypatch.chdir(tmp_path)
    for file, label in {"phones": "label", "train": "category", "test": "category"}.items():
        rows = [
            (f"{text} {file}{n}", ("negative", "positive")[int(is_good)])
            for n, (text, is_good) in enumerate(labelled(30, 0))
        ]
        pl.DataFrame(rows, ["text", label], orient="row").write_csv(f"{file}.csv")
    for name, lines in {"script.py": script, "mine.py": study}.items():
        source = "\n".join(lines).replace("distilbert/distilbert-base-uncased", str(tiny_bert))
        (tmp_path / name).write_text(source)
    runpy.run_path("script.py")
    options = {"trials": 2, "seeds": 2, "no_confirm": True}
    results = sweep_here(load_study(tmp_path / "mine.py"), "results", **options).results
    assert results.runs["status"].to_list() == ["done"] * 4 * len(results.models)
    assert len(read_results("results").verdicts) == len(results.models) - 1 > 0


@pytest.mark.parametrize("name", ["pytorch_loop", "trainer"])
def test_the_examples_run(tmp_path, tiny_bert, name):
    source = (ROOT / "examples" / f"{name}.py").read_text()
    assert len(source.splitlines()) <= 45
    source = source.replace("sentence-transformers/all-MiniLM-L6-v2", str(tiny_bert))
    (tmp_path / "mine.py").write_text(source)
    study = load_study(tmp_path / "mine.py")
    scale = {"max_train": 16, "max_test": 16, "max_epochs": 2}
    results = sweep_here(study, tmp_path, trials=2, seeds=1, no_confirm=True, **scale).results
    assert set(results.runs["status"]) == {"done"}
    assert read_results(tmp_path).epochs("full")["epoch"].to_list() == [1, 2]
    assert study.models["full"].may_fail == (name == "trainer")
    if name == "trainer":
        assert exported(tmp_path).predict(["a good film"])[0] in ("good news", "bad news")


def test_a_metric_function_scores_its_checks_in_a_study_and_in_a_direct_call(tmp_path):
    def fewer_errors(labels, predicted):
        return -3 * float(np.mean(labels != predicted))

    study = Study(datasets=[DATA], models={"f": from_function(train)}, metric=fewer_errors, seeds=1)
    sweep_here(study, tmp_path)
    assert "cannot be exported. train has no `load`." in " ".join(
        str(read_results(tmp_path)).split()
    )
    train(run := training_run(DATA, metric=fewer_errors))
    assert run.scores == read_results(tmp_path).epochs()["validation_score"].to_list()
    train(by_accuracy := training_run(DATA, metric="accuracy"))
    assert run.scores == pytest.approx([-3 * (1 - score) for score in by_accuracy.scores])
