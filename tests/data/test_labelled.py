import json
import sys

import polars as pl
import pytest

from gele_ray import InputError, Study
from gele_ray.cli.main import main
from gele_ray.data import hugging_face, labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.features.tokenizers import NltkWords, SpacyWords
from gele_ray.models import NaiveBayes
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study
from gele_ray.sweep import driver
from tests.support import sweep_here


def frame(count=200, start=0):
    numbers = range(start, start + count)
    columns = {
        "text": [f"text number {i}" for i in numbers],
        "label": ["ab"[i % 2] for i in numbers],
    }
    return pl.DataFrame({**columns, "customer": [i // 10 for i in numbers]})


def sizes(dataset):
    return {
        name: split.rows for name, split in load_corpus(dataset, None, None, None).splits.items()
    }


def test_splits_that_are_not_given_are_taken_out_of_train():
    assert sizes(labelled_texts(frame())) == {"train": 140, "validation": 30, "test": 30}
    given = labelled_texts(
        frame(), test=frame(8, 500), cross={"x": frame(4, 600), "y": frame(6, 700)}
    )
    assert list(sizes(given).items()) == [
        ("train", 170),
        ("validation", 30),
        ("test", 8),
        ("x", 4),
        ("y", 6),
    ]


@pytest.mark.parametrize("form", [pl.DataFrame.to_dicts, lambda f: f.to_dict(as_series=False)])
def test_cross_sets_of_dicts_are_read_like_data_frames_with_or_without_names(form):
    shop = frame(4, 600)
    for given, plain in [(form(shop), shop), ({"shop": form(shop)}, {"shop": shop})]:
        read, expected = (labelled_texts(frame(), cross=c).read(None, []) for c in (given, plain))
        assert read == expected


def test_a_list_of_dicts_has_the_keys_that_its_first_row_lacks():
    rows = frame().to_dicts()
    rows[0] = {"text": "nobody has labelled this one", "customer": 0}
    read, expected = (labelled_texts(t).read(None, []) for t in (rows, pl.DataFrame(rows)))
    assert read == expected
    assert set(read["train"]["label"].to_pylist()) == {"a", "b"}


def test_groups_and_the_texts_that_link_them_stay_on_one_side():
    linked = pl.concat([frame(), frame(1, 0).with_columns(customer=pl.int_range(10, 11))])
    splits = labelled_texts(linked, group="customer").read(None, [])
    customers = [
        set(linked["customer"].gather(rows["example"].to_pylist())) for rows in splits.values()
    ]
    assert all(customers) and sum(map(len, customers)) == 20
    assert any({0, 10} <= own for own in customers)
    with pytest.raises(InputError, match="form 2 groups, and splitting them needs 3"):
        labelled_texts(frame(20), group="customer").read(None, [])


def test_paths_are_relative_to_the_study_file_and_an_edit_is_noticed(tmp_path):
    frame().write_csv(tmp_path / "t.csv")
    (tmp_path / "s.py").write_text(
        "from gele_ray import Study\nfrom gele_ray.data import labelled_texts\n"
        "from gele_ray.models import NaiveBayes\n"
        "study = Study(datasets=[labelled_texts('t.csv')], models={'m': NaiveBayes()})"
    )
    (dataset,) = load_study(tmp_path / "s.py").datasets
    assert dataset.name == "t" and sizes(dataset)["train"] == 140
    frame(100).write_csv(tmp_path / "t.csv")
    assert sizes(dataset)["train"] == 70


def test_inspect_and_the_plan_give_the_same_warnings(tmp_path, capsys):
    odd = {"text": ["text number 0", "", "long " * 300, "x y"], "label": ["b", "a", "a", "A"]}
    long = frame(20, 900).with_columns(pl.col("text") + " word" * 300)
    pl.concat([frame(), pl.DataFrame(odd), long], how="diagonal").write_csv(tmp_path / "t.csv")
    cross = pl.concat([frame(3), pl.DataFrame({"text": ["new"], "label": ["z"]})], how="diagonal")
    cross.write_ndjson(tmp_path / "c.jsonl")
    arguments = ["data", "inspect", str(tmp_path / "t.csv"), "--cross", str(tmp_path / "c.jsonl")]
    arguments.append("--exact-labels")
    assert main([*arguments, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["labels"]) == (223, {"a": 111, "b": 111, "A": 1})
    assert [found[key] for key in ("left_out", "duplicates", "conflicting_texts")] == [1, 1, 1]
    assert found["cut_off"] == pytest.approx(21 / 223) and found["length"]["median"] == 3
    assert found["splits"]["cross"]["rows_also_in"] == {"train": 3}
    assert main(arguments) == 0
    shown, plans = capsys.readouterr().out, []
    data = labelled_texts(tmp_path / "t.csv", cross=tmp_path / "c.jsonl", exact_labels=True)
    study = Study(datasets=[data], models={"m": NaiveBayes(max_length=256)})
    driver.sweep(study, "s", Options(out=str(tmp_path), dry_run=True), plans.append)
    for warning in (
        "comma-separated",
        "left out 1 row with no text (line 203)",
        "Took 4 of 223 rows out of train",
        "in cross but not in train always count as errors: 'z'",
        "look alike, but count as different classes: 'A', 'a'",
        "one row in train, as a typo or a total has: 'A'",
        "cut off at a max_length of 256",
    ):
        assert warning in shown and warning in plans[0]


@pytest.mark.parametrize("tokenizer", [NltkWords(), SpacyWords()])
def test_scripts_without_spaces_and_endless_words(tokenizer):
    found = list(tokenizer.split(["我喜欢iPhone。", "ไป", "ok " + "(" * 99 + "x" * 10**6]))
    assert found[:2] == [["我", "喜", "欢", "iPhone", "。"], ["ไ", "ป"]]
    assert len("".join(found[2])) == 202
    typeset, plain = tokenizer.split(["it\u2019s\xa0\u201cfine\u201d\u2026", 'it\'s "fine"...'])
    assert typeset == plain


def test_a_model_learns_from_chinese(tmp_path):
    rows = [
        {"text": f"第{i}个{'很好看' if i % 2 else '太差了'}的电影", "label": i % 2}
        for i in range(60)
    ]
    study = Study(datasets=[labelled_texts(rows)], models={"m": NaiveBayes()}, seeds=1)
    assert sweep_here(study, tmp_path).results.score("texts", "m").mean == 100


def test_a_hugging_face_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    import datasets

    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"])
    )
    for split, count, hidden in (
        ("train", 100, False),
        ("validation", 10, False),
        ("test", 6, True),
    ):
        columns = {
            "text": [f"{split} {i}" for i in range(count)],
            "label": [-1 if hidden else i % 2 for i in range(count)],
        }
        datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / f"set/{split}.parquet")
    splits = load_corpus(hugging_face(str(tmp_path / "set")), None, None, None).splits
    assert [split.rows for split in splits.values()] == [85, 10, 15]
    assert splits["validation"].labels == {"no": 5, "yes": 5}
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(InputError, match=r"extra 'datasets': pip install '\.\[datasets\]'"):
        hugging_face("any")


@pytest.mark.parametrize(
    ("text", "folds", "expected"),
    [
        (None, None, ["text"]),
        ("subject,text", None, ["subject", "text"]),
        ([4, "TEXT"], 2, ["subject", "text"]),
    ],
)
def test_a_study_stores_the_text_columns_that_it_read(tmp_path, text, folds, expected):
    rows = frame(60).with_columns(subject=pl.lit("Re"))
    datasets = [labelled_texts(rows, text=text), labelled_texts(frame(60), name="other")]
    study = Study(datasets=datasets, models={"m": NaiveBayes()}, seeds=1, folds=folds)
    for chosen in ("texts", "other", "texts"):  # read, not read, and found in the cache
        index = sweep_here(study, tmp_path, datasets=[chosen]).results.index
        assert index.datasets["texts"].text_columns == expected
