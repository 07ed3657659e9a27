import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score, mean_absolute_error

from gele_ray import InputError
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.stats.metrics import metric_of
from gele_ray.task.decision import Decision
from gele_ray.task.order import as_flag, likely_order
from gele_ray.task.tasks import task_of

LEVELS = ["low", "medium", "high"]


def ordered_task(classes, order=None):
    return task_of(classes, {"multi_label": False, "order": order or classes})


def columns(labels, rows=60):
    texts = [f"text {n} of {rows}" for n in range(rows)]
    return {"text": texts, "label": [labels[n % len(labels)] for n in range(rows)]}


def read(labels, ordered, **more):
    data = labelled_texts(columns(labels), ordered=ordered, **more)
    return load_corpus(data, None, None, None)


@pytest.mark.parametrize(
    ("labels", "ordered", "order", "note"),
    [
        (LEVELS, "LOW, medium,high", LEVELS, None),
        ([10, -1, 2.5], True, ["-1", "2.5", "10"], "uneven_numbers"),
        ([20, 10, 30], True, ["10", "20", "30"], None),
        ([1, 2, 4], "1,...,4", list("1234"), "empty_places"),
        (["1.0", "2.0"], [2, 1], ["2.0", "1.0"], None),
        (["so, so", "fine"], '"so, so",fine', ["so, so", "fine"], None),
    ],
)
def test_the_order_is_the_list_or_that_of_the_numbers(labels, ordered, order, note):
    corpus = read(labels, ordered, label_separator="none")
    task = corpus.splits["train"].task
    assert list(task.order) == order
    assert list(task.names) == [name for name in order if name in task.names]
    notes = {own.kind for own in corpus.notes} & {"uneven_numbers", "empty_places"}
    assert notes == {note} - {None}


@pytest.mark.parametrize(
    ("labels", "ordered", "message"),
    [
        (LEVELS, True, "as in --ordered low,medium,high"),
        (LEVELS, "low,high", "lacks 'medium'"),
        (LEVELS, "low,meduim,high", "lacks 'medium'.* lists 'meduim'"),
        (LEVELS, "low,medium,high,Low", "'low' twice"),
        (LEVELS, "low,...,high", "takes all classes"),
        (LEVELS, "low", "takes all classes"),
        (LEVELS, set(LEVELS), "a list of the classes"),
        (["1", "2", "nan"], True, "not all different numbers"),
        ([1, 2], "1,...,1000000000", "up to 256 classes"),
        ([["1"], ["1", "2"]], True, "one label to a text"),
    ],
)
def test_an_order_that_does_not_fit_is_refused(labels, ordered, message):
    with pytest.raises(InputError, match=message):
        read(labels, ordered)


def test_a_class_that_only_test_has_takes_its_place():
    test = columns([1, 2, 3], rows=9)
    assert read([1, 3], True, test=test).splits["train"].task.places.tolist() == [0, 2]
    with pytest.raises(InputError, match="lacks '2'"):
        read([1, 3], [1, 3], test=test)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_frames_type_tells_the_order(tmp_path, library, as_file):
    rows, order = columns(["high", "low", "medium"]), ["none", *LEVELS]
    if library == "polars":
        frame = pl.DataFrame(rows).cast({"label": pl.Enum(order)})
        frame.write_parquet(tmp_path / "rows.parquet")
    else:
        frame = pd.DataFrame(rows).astype({"label": pd.CategoricalDtype(order, ordered=True)})
        frame.to_parquet(tmp_path / "rows.parquet")
    given = tmp_path / "rows.parquet" if as_file else frame
    assert labelled_texts(given, ordered=True).read_sources()["train"].order == order
    assert not labelled_texts(given).read_sources()["train"].order


def test_a_categorical_without_an_order_tells_none():
    with pytest.raises(InputError, match="needs them from the lowest"):
        frame = pl.DataFrame(columns(LEVELS)).cast({"label": pl.Categorical})
        labelled_texts(frame, ordered=True).read_sources()


@pytest.mark.parametrize(
    "words", ["FILE --ordered", "--ordered FILE", "--ordered -1,0,5 FILE", "FILE --ordered --json"]
)
def test_the_file_is_never_taken_for_the_list(tmp_path, capsys, words):
    pl.DataFrame(columns([-1, 0, 5])).write_csv(file := tmp_path / "a,b.csv")
    assert main(["data", "inspect", *(str(file) if w == "FILE" else w for w in words.split())]) == 0
    assert ("between 0 and 5" in capsys.readouterr().out) == ("-1" not in words)


@pytest.mark.parametrize(
    ("classes", "flag"),
    [
        ("10|1|2", "--ordered"),
        ("High|Low|Medium", "--ordered Low,Medium,High"),
        ("B2|A1|C2", "--ordered A1,B2,C2"),
        ("3 stars|1 star|2 stars", "--ordered '1 star,2 stars,3 stars'"),
        ("neutral|very_negative|positive", "--ordered very_negative,neutral,positive"),
        ("0|1", None),
        ("404|500|200", None),
        ("low|high|billing", None),
    ],
)
def test_which_labels_look_like_ratings(classes, flag):
    order = likely_order(classes.split("|"))
    assert (order and as_flag(order)) == flag


@pytest.mark.parametrize("class_weight", [None, {"b": 3.0}])
def test_the_loss_grows_with_the_distance_and_is_the_same_in_torch(class_weight):
    import torch

    labels, logits = np.array([0, 1, 2, 1]), np.random.default_rng(0).normal(size=(4, 3))
    task = ordered_task("abd", "abcd").weighted(class_weight, labels)
    loss, slopes = task.loss_and_slopes(logits, labels)
    tensor = torch.tensor(logits, requires_grad=True)
    (mean := task.loss(tensor, torch.tensor(labels), "mean")).backward()
    assert loss == pytest.approx(4 * mean.item())
    np.testing.assert_allclose(slopes, 4 * tensor.grad, atol=1e-9)
    near, far = (task.loss_and_slopes(np.eye(3)[[wrong]], labels[:1])[0] for wrong in (1, 2))
    assert near < far


@pytest.mark.parametrize("sharpness", [0.2, 1, 5])
def test_the_answers_to_new_texts_follow_the_metric(sharpness):
    rng, names = np.random.default_rng(0), list("abcde")
    logits = np.outer(0.5 * rng.standard_normal(6000), np.arange(5)) + np.log([3, 1, 1, 1, 3])
    logits -= np.arange(5) ** 2 / 8 - np.arange(5) / 2
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = softmax(sharpness * logits, axis=1)

    def answers(metric):
        fitted = scores[:1000], labels[:1000], metric_of(metric, names)
        return Decision.fitted(ordered_task(names), *fitted).answers(scores[1000:])

    by_kappa, by_distance, likeliest = map(answers, ("kappa", "mean_distance", "accuracy"))
    np.testing.assert_array_equal(likeliest, scores[1000:].argmax(axis=1))
    kappas = [
        cohen_kappa_score(labels[1000:], a, weights="quadratic") for a in (by_kappa, likeliest)
    ]
    assert kappas[0] > kappas[1]
    distances = [mean_absolute_error(labels[1000:], a) for a in (by_distance, likeliest)]
    assert distances[0] < distances[1] - 0.05


def test_a_refit_can_answer_a_class_that_the_study_lacked():
    labels = np.arange(30) % 3
    task, metric = ordered_task("acd", "abcde"), metric_of("kappa", "acd")
    decision = Decision.fitted(task, np.eye(3)[labels], labels, metric)
    assert decision.answers(np.eye(3)).tolist() == [0, 1, 2]
    wider = decision.for_classes("abcde", [0, 0, 1, 2, 2])
    assert wider.answers(np.eye(5)).tolist() == [0, 1, 2, 3, 4]
