"""A grid keeps its effects among other rows, and a shared range reaches the rows that it suits."""

import pytest
from ray import tune

from gele_ray import InputError, Row, Search, Study, grid, leave_one_out, read_results
from gele_ray.models import Gele, LinearSvm, NaiveBayes, Transformer, from_torch
from gele_ray.models.spaces import describe, in_words
from gele_ray.study.options import Options
from gele_ray.sweep.driver import sweep
from tests.custom_models import Mean
from tests.support import Scripted, numbered, sweep_here

ROWS = grid(Scripted(), x=[0.7, 0.5])


@pytest.mark.parametrize(
    "models",
    [
        {"MNB": NaiveBayes(), **ROWS},
        ROWS | {"same family": Scripted(x=0.6)},
        {"variant": Scripted(), **{f"my {name}": Row(model) for name, model in ROWS.items()}},
        {**ROWS, "variant": ROWS["x=0.5"].but(patience=2)},
    ],
)
def test_a_grid_among_other_rows_keeps_its_effects(tmp_path, models):
    sweep_here(Study(datasets=[numbered()], models=models, seeds=3), tmp_path)
    effects = read_results(tmp_path).effects.select("effect", "reference", "difference").rows()
    assert effects == [("x: 0.5", "0.7", pytest.approx(-0.2))]


def test_two_designs_in_one_study_pair_only_their_own_rows(tmp_path):
    weak = {f"weak {n}": m for n, m in grid(Scripted(curve=(0.8,)), x=[0.7, 0.5]).items()}
    ablation = leave_one_out(Scripted(curve=(0.95,)), on_test=0.85)
    sweep_here(Study(datasets=[numbered()], models=ROWS | weak | ablation, seeds=3), tmp_path)
    effects = dict(read_results(tmp_path).effects.select("effect", "difference").rows())
    assert effects == pytest.approx({"x: 0.5": -0.2, "on_test: 0.85": -0.1})


def test_functions_of_one_name_are_each_a_level():
    rows = grid(LinearSvm(), preprocess=[None, *(lambda t, n=n: t[:n] for n in (1, 2))])
    levels = Study(datasets=[numbered()], models=rows).grid.values()
    assert [level["preprocess"] for level in levels] == ["none", "lambda1", "lambda2"]
    with pytest.raises(InputError, match="do the same"):
        grid(LinearSvm(), preprocess=[lambda t: t[:n] for n in (1, 2)])  # noqa: B023


ADAM, ADADELTA = "lr 0.001 to 0.1, log scale", "lr 0.1 to 1.5, log scale"


def spaces(space, **models):
    study = Study(datasets=[numbered()], models=models, search=Search(space))
    return [in_words(describe(study.spaces[name])) for name in models]


def test_a_learning_rate_for_another_optimiser_gives_way_to_the_rows_own():
    shared = {"lr": tune.loguniform(1e-3, 0.1)}
    assert spaces(shared, mine=from_torch(Mean), cnn=Gele()) == [ADAM, ADADELTA]
    assert spaces({"lr": tune.choice([1e-3, 1e-2])}, cnn=Gele()) == [ADADELTA]
    tuned = Transformer(fine_tune=True)
    assert spaces(shared, frozen=Transformer(), tuned=tuned) == [
        ADAM,
        "lr 1e-05 to 0.0001, log scale",
    ]
    assert spaces(shared, written=Gele(lr=0.05), asked=Row(Gele(), space=shared)) == [ADAM, ADAM]


def test_another_range_is_held_back_only_if_it_suits_another_family():
    shared, words = {"batch_size": tune.choice([4, 8])}, "batch_size 4, 8"
    assert spaces(shared, mine=from_torch(Mean), cnn=Gele()) == [words, "none"]
    assert spaces(shared, cnn=Gele(), drnn=Gele(encoder2="drnn")) == [words, words]


def test_the_plan_shows_each_rows_space(tmp_path):
    models = {"mine": from_torch(Mean), "CNN": Gele()}
    study = Study(
        datasets=[numbered()], models=models, search=Search({"lr": tune.loguniform(1e-3, 0.1)})
    )
    shown = []
    sweep(study, "study", Options(out=str(tmp_path), executor="serial", dry_run=True), shown.append)
    assert f"  mine: {ADAM}\n  CNN: {ADADELTA}\n" in shown[0]
    assert "range for lr leaves out the default of CNN" in shown[0]
