"""A user's module over a tokenizer, and a user's loss, optimiser and schedule."""

import copy
import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from ray import tune
from torch import nn

from gele_ray import InputError, Search, Study, grid, load_model, read_results
from gele_ray.common import paths
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import FineTuned, from_torch, saved
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.results.row_titles import confound_warnings
from gele_ray.store.arrays import from_safetensors, to_safetensors
from gele_ray.study.study_file import load_study
from gele_ray.task.tasks import MultiLabel, SingleLabel
from gele_ray.testing import check_model
from tests.custom_models import Mean, Pooled
from tests.support import ROOT, Listed, sweep_here
from tests.tiny import labelled, write_bert

pytestmark = pytest.mark.usefixtures("no_timing")

# So uneven in length that a batch is cut into pieces.
TEXTS = [text + " the film" * (i % 6) ** 2 for i, (text, _) in enumerate(labelled(48, 0))]
LABELS = np.arange(48) % 2
BATCHES = [batch for epoch in (1, 2, 3) for batch in shuffled_batches(48, 16, 1, epoch)]
DATA = Listed({name: labelled(32, name) for name in ("train", "validation", "test")})


class AsFineTuned(nn.Module):
    def __init__(self, classes, encoder):
        super().__init__()
        self.inner = hf.AutoModelForSequenceClassification.from_pretrained(
            encoder, num_labels=classes
        )

    def forward(self, input_ids, attention_mask):
        return self.inner(input_ids=input_ids, attention_mask=attention_mask)


class Odd(Pooled):
    def __init__(self, classes, tokenizer, how):
        super().__init__(classes, tokenizer)
        self.how, self.name = how, tokenizer
        self.norm = nn.BatchNorm1d(classes) if how == "batch norm" else nn.Identity()
        self.offset = nn.Parameter(torch.randn(classes), requires_grad=False)
        if how == "a revision":
            hf.AutoConfig.from_pretrained(tokenizer, revision="v2")

    def forward(self, ids, mask):
        logits = self.norm(super().forward(ids, mask)) + self.offset
        if self.how == "late":
            hf.AutoModel.from_pretrained(self.name)
        return {"vectors": (logits, logits), "one number": logits[:, 0]}.get(self.how, logits)


class Pieces(nn.Module):
    def __init__(self, classes, words):
        super().__init__()
        self.bag = nn.EmbeddingBag(words, classes, mode="sum")

    def forward(self, input_ids, attention_mask):
        return self.bag(input_ids, per_sample_weights=attention_mask.float())


class OnSentences(nn.Module):
    def __init__(self, classes, tokenizer):
        from sentence_transformers import SentenceTransformer

        super().__init__()
        self.encoder, self.out = SentenceTransformer(tokenizer), nn.Linear(16, classes)

    def forward(self, **inputs):
        return self.out(self.encoder(inputs)["sentence_embedding"])


def soft_f1(logits, labels, smooth=1.0):
    """It is no sum over the texts."""
    found = logits.softmax(dim=1)[:, 1]
    return 1 - (2 * (found * labels).sum() + smooth) / (found.sum() + labels.sum() + smooth)


def two_rates(module, lr, momentum=0.9):
    *body, weight, bias = module.parameters()
    groups = [{"params": body}, {"params": [weight, bias], "lr": 3 * lr}]
    return torch.optim.SGD(groups, lr, momentum=momentum)


def cosine(optimizer, steps):
    return torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)


def ready(model):
    return model.located(None).resolved({})


def started(model, labels=LABELS, task=None):
    model = ready(model.but(batch_size=16, max_epochs=3))
    features = Features.of(model.featurizer(), TEXTS, CALLERS_CPU)
    task = task or SingleLabel(2, names=("0", "1"))
    return model.start(TrainingSet(features, labels, task), 1, CALLERS_CPU), features


@pytest.fixture(scope="module")
def steady_bert(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("steady"), dropout=0, attention_dropout=0)


def test_a_module_that_repeats_fine_tuneds_recipe_scores_as_it_does(tiny_bert):
    found = []
    for model in (
        FineTuned(tiny_bert),
        from_torch(AsFineTuned, tokenizer=tiny_bert, encoder=str(tiny_bert)),
    ):
        learner, features = started(model.but(lr=0.01))
        before = learner.probabilities(features)
        losses = [float(learner.step(batch)) for batch in BATCHES]
        found.append((losses, after := learner.probabilities(features)))
        assert not np.allclose(before, after)
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("schedule", [cosine, None])
@pytest.mark.parametrize("pull", [0, 0.1])
def test_it_follows_a_plain_loop_step_for_step(steady_bert, pull, schedule):
    own = {"loss": soft_f1, "optimizer": two_rates, "schedule": schedule, "momentum": 0.5}
    ours, _ = started(from_torch(Pooled, tokenizer=steady_bert, pull=pull, lr=0.1, **own))
    theirs = Pooled(2, steady_bert, pull=pull).train()
    theirs.load_state_dict(ours.network.state_dict())
    optimizer, tokenizer = (
        two_rates(theirs, 0.1, 0.5),
        hf.AutoTokenizer.from_pretrained(steady_bert),
    )
    scheduler = (
        cosine(optimizer, 9) if schedule else hf.get_linear_schedule_with_warmup(optimizer, 1, 9)
    )
    for batch in BATCHES:
        inputs = tokenizer([TEXTS[row] for row in batch], padding=True, return_tensors="pt")
        output = theirs(inputs["input_ids"], inputs["attention_mask"])
        logits, extra = output if pull else (output, 0)
        (loss := soft_f1(logits, torch.tensor(LABELS[batch])) + extra).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        optimizer.step(), scheduler.step(), optimizer.zero_grad()
        assert float(ours.step(batch)) / 16 == pytest.approx(loss.item(), abs=1e-4)
    torch.testing.assert_close(ours.network.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


def test_without_a_tokenizer_they_follow_a_plain_loop_too():
    own = {"loss": soft_f1, "optimizer": two_rates, "schedule": cosine, "smooth": 2, "lr": 0.5}
    ours, _ = started(from_torch(Mean, **own))
    theirs, given = copy.deepcopy(ours.network), []
    ours.network.register_forward_pre_hook(lambda _, inputs: given.extend(inputs))
    scheduler = cosine(optimizer := two_rates(theirs, 0.5), 9)
    for batch in BATCHES:
        ours.step(batch)
        soft_f1(theirs(given[-1]), torch.tensor(LABELS[batch]), 2).backward()
        optimizer.step(), scheduler.step(), optimizer.zero_grad()
    torch.testing.assert_close(ours.network.state_dict(), theirs.state_dict())


def weighted(logits, labels, class_weight=None):
    if labels.ndim == 2:
        each = F.binary_cross_entropy_with_logits(
            logits, labels, pos_weight=class_weight, reduction="none"
        )
        return each.sum(dim=1)
    return F.cross_entropy(logits, labels, class_weight, reduction="none")


@pytest.mark.parametrize("kind", [SingleLabel, MultiLabel])
def test_fine_tuned_with_our_loss_as_a_function_trains_as_without(tiny_bert, kind):
    labels = LABELS if kind is SingleLabel else np.c_[LABELS == 0, np.arange(48) % 3 == 0]
    plain, losses = FineTuned(tiny_bert, lr=0.003, class_weight={"b": 3}), []
    for model in (plain, plain.but(loss=weighted), FineTuned(tiny_bert, loss=weighted, lr=0.003)):
        learner, _ = started(model, labels, kind(2, names=("a", "b")))
        losses.append([float(learner.step(batch)) for batch in BATCHES[:4]])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4) != losses[2]


@pytest.mark.parametrize(
    "own",
    [
        {"optimizer": two_rates},
        {"schedule": cosine},
        {"optimizer": partial(hf.Adafactor, relative_step=False), "schedule": cosine},
        {"optimizer": torch.optim.NAdam, "loss": nn.CrossEntropyLoss(label_smoothing=0.1)},
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(steady_bert, own):
    model = from_torch(Pooled, tokenizer=steady_bert, lr=0.01, **own)
    (whole, _), (resumed, _) = started(model), started(model)
    for batch in BATCHES[:4]:
        whole.step(batch)
    resumed.load_weights(whole.weights())
    resumed.load_progress(from_safetensors(to_safetensors(whole.progress())))
    for learner in (whole, resumed):
        for batch in BATCHES[4:7]:
            learner.step(batch)
    np.testing.assert_equal(resumed.weights(), whole.weights())


def test_modules_of_other_kinds_keep_the_contract(tiny_bert):
    check_model(from_torch(Odd, tokenizer=tiny_bert, how="batch norm", lr=0.01, max_length=20), 30)
    check_model(from_torch(OnSentences, tokenizer=tiny_bert, lr=0.01, max_length=20), 30)
    bag = from_torch(Pieces, tokenizer=tiny_bert, lr=0.3, loss=F.cross_entropy, label_smoothing=0.1)
    check_model(bag, 30)
    assert not any("model" in name for name in ready(bag).pinned.names)


def test_a_run_id_has_the_functions_their_settings_and_the_encoders_files(tmp_path, tiny_bert):
    def identity(model):
        return json.dumps(ready(model).identity(), sort_keys=True)

    base = from_torch(Pooled, tokenizer=tiny_bert, loss=soft_f1, optimizer=two_rates)
    changes = [{}, {"loss": None}, {"loss": weighted}, {"smooth": 0}, {"schedule": cosine}]
    changes += [{"pooling": "first"}, {"tokenizer": write_bert(tmp_path / "other", seed=1)}]
    assert len({identity(base.but(**change)) for change in changes}) == len(changes)
    copied = shutil.copytree(tiny_bert, tmp_path / "copy")
    for change in ({"smooth": 1}, {"weight_decay": 0.5}, {"tokenizer": copied}):
        assert identity(base.but(**change)) == identity(base)
    assert "no effect" in base.but(weight_decay=0.5).remarks()[0]
    for plain in (FineTuned(tiny_bert), from_torch(Mean)):
        assert identity(plain.but(loss=soft_f1, smooth=3).but(loss=None)) == identity(plain)
        assert identity(plain.but(loss=soft_f1)) != identity(plain)


def test_an_optimisers_own_weight_decay_is_the_rows_unless_the_row_has_one():
    def decay(model):
        return started(model)[0].optimiser.param_groups[0]["weight_decay"]

    assert decay(from_torch(Mean, optimizer=torch.optim.AdamW)) == 0.01
    assert decay(from_torch(Mean, optimizer=torch.optim.AdamW, weight_decay=0)) == 0
    assert decay(from_torch(Mean, weight_decay=0.3).but(optimizer=torch.optim.AdamW)) == 0.3


def test_a_modules_own_arguments_of_those_names_stay_its_own():
    class Own(Mean):
        def __init__(self, words, classes, loss="hinge", tokenizer="words", schedule=len):
            super().__init__(words, classes)
            self.given = loss, tokenizer, schedule

    model = from_torch(Own, loss="log", tokenizer="letters")
    assert started(model)[0].network.given == ("log", "letters", len)
    assert model.hashed_settings()["loss"] == "log"


@pytest.mark.parametrize(
    ("module", "settings", "message"),
    [
        (Odd, {"how": "late"}, "Load it in __init__"),
        (Odd, {"how": "a revision"}, "with revision='v2'"),
        (Odd, {"how": "vectors"}, "may return only a loss"),
        (Odd, {"how": "one number"}, "must return logits of shape"),
        (AsFineTuned, {"encoder": "someone/other"}, r"also_loads=\['someone/other'\]"),
        (Mean, {}, r"with tokenizer=NAME from \(classes\)"),
        (Pooled, {"loss": "focal"}, r"must be a function, loss\(logits, labels\)"),
        (Pooled, {"loss": nn.CrossEntropyLoss}, r"give CrossEntropyLoss\(\)"),
        (Pooled, {"schedule": lambda optimizer: 1}, r"called as schedule\(optimizer, steps\)"),
        (Pooled, {"loss": lambda logits, labels, clip=0.05: 1}, "another setting of that name"),
        (Pooled, {"loss": lambda logits, labels, gamma: 1}, "needs a value for gamma"),
        (Pooled, {"loss": soft_f1, "class_weight": "balanced"}, "would ignore class_weight"),
        (Pooled, {"loss": soft_f1, "smoth": 1}, "Did you mean 'smooth'"),
    ],
)
def test_what_cannot_work_is_refused_before_it_trains(tiny_bert, module, settings, message):
    load = vars(hf.AutoModel)["from_pretrained"]
    with pytest.raises(InputError, match=message):
        from_torch(module, tokenizer=tiny_bert, **settings).located(None)
    assert vars(hf.AutoModel)["from_pretrained"] is load


def test_a_stored_row_is_located_without_running_its_code(tiny_bert, monkeypatch):
    stored = saved.to_json(ready(from_torch(Pooled, tokenizer=tiny_bert, loss=soft_f1)))
    monkeypatch.setattr("gele_ray.models.source.code.Code.load", None)
    assert ready(saved.from_json(json.loads(json.dumps(stored)))).pinned


def test_a_search_and_a_grid_then_an_export_that_needs_neither_folder(tmp_path, private_cache):
    write_bert(tmp_path / "words"), write_bert(tmp_path / "encoder", seed=1)
    for file in (tmp_path / "encoder").glob("tokenizer*"):
        file.unlink()
    (tmp_path / "words/model.safetensors").unlink()
    with paths.relative_to(tmp_path):
        files = {"tokenizer": "./words", "also_loads": ["./encoder"], "encoder": "encoder/"}
        base = from_torch(AsFineTuned, **files, loss=soft_f1, lr=0.01, max_epochs=2)
    models = grid(base, loss=[None, soft_f1, weighted])
    search = Search({"smooth": tune.choice([0.5, 2])}, trials=2, repeats=1)
    study = Study(datasets=[DATA], models=models, search=search, seeds=1, confirm=False)
    assert [list(space) for space in study.spaces.values()] == [[], ["smooth"], []]
    outcome = sweep_here(study, tmp_path / "out")
    assert len(outcome.trained) == 5 and not sweep_here(study, tmp_path / "out").trained
    assert all(row.may_fail for row in outcome.results.index.models.values())
    assert not any("code" in warning for warning in confound_warnings(outcome.results))

    results = read_results(tmp_path / "out", "study")
    results.export(tmp_path / "model", model="loss=soft_f1", calibrate=False)
    with pytest.raises(InputError, match="--trust-code"):
        results.export(tmp_path / "onnx", model="loss=soft_f1", onnx=True)
    stored = results.predictions("loss=soft_f1").filter(split="test")
    for folder in (tmp_path / "words", tmp_path / "encoder", private_cache):
        shutil.rmtree(folder)
    found = load_model(tmp_path / "model", trust_code=True).probabilities(
        [text for text, _ in DATA.splits["test"]]
    )
    np.testing.assert_allclose(found, np.array(stored["scores"].to_list()), atol=1e-3)


@pytest.mark.hub
def test_a_real_encoder_by_name_trains_as_fine_tuned_and_converts_to_onnx(tmp_path, minilm):
    recipe = {"lr": 2e-4, "batch_size": 16, "max_epochs": 1}
    mine = from_torch(AsFineTuned, tokenizer=minilm, encoder=minilm, **recipe)
    models = {"mine": mine, "theirs": FineTuned(minilm, **recipe)}
    sweep_here(Study(datasets=[DATA], models=models, seeds=1, confirm=False), tmp_path / "out")
    results = read_results(tmp_path / "out", "study")
    assert results.predictions("mine")["scores"].equals(results.predictions("theirs")["scores"])
    # The export itself refuses a graph whose scores are not the module's.
    results.export(tmp_path / "model", model="mine", onnx=True, trust_code=True)
    assert (tmp_path / "model/model.onnx").is_file()


def test_the_focal_loss_example_ablates_its_three_parts(tmp_path, tiny_bert):
    source = (ROOT / "examples/focal_loss.py").read_text()
    source = source.replace("sentence-transformers/all-MiniLM-L6-v2", str(tiny_bert))
    (tmp_path / "focal_loss.py").write_text(source)
    study = load_study(tmp_path / "focal_loss.py")
    outcome = sweep_here(study, tmp_path / "out", seeds=1, max_train=32, max_test=16, max_epochs=1)
    epochs = read_results(tmp_path / "out", "study").epochs()
    assert len(outcome.trained) == epochs["loss"].n_unique() == 4
    assert outcome.results.index.factors.names == ["gamma", "smoothing", "class_weight"]
    assert not confound_warnings(outcome.results)
