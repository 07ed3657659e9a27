"""Copies of a test text are one piece of evidence."""

import pytest

from gele_ray import Study, read_results
from gele_ray.data import labelled_texts
from gele_ray.models import LinearSvm, NaiveBayes, Predictions
from tests.support import sweep_here

TEXTS = 60


def verdict(folder, copies, grouped=False, **options):
    """Of one tool that gets 6 texts right which another gets wrong, and 2 the other way round."""
    folder.mkdir()

    def rows(split, times):
        return [
            {"text": f"{split} text {n}", "label": "ab"[n % 2], "id": f"{split} {n} {copy}"}
            for copy in range(times)
            for n in range(TEXTS)
        ]

    models = {}
    for name, wrong in {"old": range(6), "new": range(6, 8)}.items():
        answers = (f"{n},{'ab'[(n % 2) ^ (n % TEXTS in wrong)]}\n" for n in range(TEXTS * copies))
        (folder / f"{name}.csv").write_text(f"example,predicted\n{''.join(answers)}")
        models[name] = Predictions(folder / f"{name}.csv")
    data = labelled_texts(
        rows("train", 1),
        validation=rows("validation", 1),
        test=rows("test", copies),
        text="text",
        group="id" if grouped else None,
    )
    sweep_here(Study(datasets=[data], models=models), folder / "results", **options)
    results = read_results(folder / "results")
    return results.verdicts.row(0, named=True), str(results)


@pytest.mark.parametrize("how", [{}, {"no_texts": True}, {"grouped": True}])
def test_a_test_set_five_times_over_gives_the_verdict_of_one(tmp_path, how):
    once, _ = verdict(tmp_path / "once", 1, **how)
    five, printed = verdict(tmp_path / "five", 5, **how)
    assert once["verdict"] == five["verdict"] == "no evidence"
    for figure in ("difference", "high", "p", "detectable"):
        assert five[figure] == pytest.approx(once[figure], rel=0.05)
    assert "The 300 rows of test hold 60 distinct texts." in printed


def test_the_rule_for_copies_is_said_once_for_all_splits(tmp_path):
    def rows(split, times):
        return [
            {"text": f"{split} {('good', 'bad')[n % 2]} {n}", "label": "ab"[n % 2]}
            for n in range(TEXTS)
        ] * times

    data = labelled_texts(rows("train", 1), test=rows("test", 2), cross={"shop": rows("shop", 3)})
    sweep_here(Study(datasets=[data], models={"a": NaiveBayes(), "b": LinearSvm()}), tmp_path)
    printed = " ".join(str(read_results(tmp_path)).split())
    assert "The 120 rows of test hold 60" in printed and "The 180 rows of shop hold 60" in printed
    assert printed.count("a text and its copies count as one example") == 1
