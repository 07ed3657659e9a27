"""Modules that cannot work on our word ids are refused, and their harmless relatives are not."""

from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from gele_ray import InputError, Study
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import from_torch
from gele_ray.models.custom import module
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from gele_ray.testing import check_model
from tests.support import Listed, sweep_here
from tests.tiny import labelled

DATA = Listed({name: labelled(16, name) for name in ("train", "validation", "test")})
VECTORS = np.sin(np.arange(400, dtype=np.float32)).reshape(100, 4)


@cache
def encoder_in(folder):
    from transformers import AutoModel

    return AutoModel.from_pretrained(folder)


class OnAnEncoder(nn.Module):
    def __init__(self, words, classes, folder, how):
        from transformers import AutoModel

        super().__init__()
        self.folder, self.how, self.out = folder, how, nn.Linear(16, classes)
        if how == "in a list":
            self.listed = [encoder_in(folder)]
        elif how == "from its weights":
            self.encoder = AutoModel.from_config(encoder_in(folder).config)
            self.encoder.load_state_dict(encoder_in(folder).state_dict())
        elif how == "only its word vectors":
            self.table = nn.Parameter(encoder_in(folder).get_input_embeddings().weight.detach())
        elif how in ("as a sentence encoder", "asked for sentences"):
            from sentence_transformers import SentenceTransformer

            self.encoder = SentenceTransformer(folder, device="cpu")
        elif how != "loaded late":
            self.encoder = encoder_in(folder)
        if how == "resized":
            torch.manual_seed(0)
            self.encoder.resize_token_embeddings(words, mean_resizing=False)
        if how == "over our own vectors":
            self.own = nn.Embedding(words, 16)
        if how == "untrained":
            self.encoder.config.vocab_size = words
            torch.manual_seed(0)
            self.encoder = AutoModel.from_config(self.encoder.config)

    def forward(self, ids):
        return self.out(self.states(ids, (ids != 0).long())[:, 0])

    def states(self, ids, mask):
        match self.how:
            case "in a list":
                return self.listed[0](ids, mask)[0]
            case "loaded late":
                return encoder_in(self.folder)(ids, mask)[0]
            case "only its word vectors":
                return self.table[ids]
            case "as a sentence encoder":
                return self.encoder({"input_ids": ids, "attention_mask": mask})["token_embeddings"]
            case "asked for sentences":
                return self.encoder(ids)
            case "on altered ids":
                return self.encoder(F.pad(torch.tensor(ids.tolist()) % 20, (1, 0), value=2))[0]
            case "over our own vectors":
                return self.encoder(inputs_embeds=self.own(ids), attention_mask=mask)[0]
        return self.encoder(ids, mask)[0]


class OnATable(nn.Module):
    def __init__(self, words, classes, how):
        super().__init__()
        tables = {
            "pretrained": lambda: torch.tensor(VECTORS),
            "short": lambda: torch.randn(10, 4),
            "large": lambda: torch.randn(100, 4, generator=torch.Generator().manual_seed(0)),
            "zeros": lambda: torch.zeros(100, 4),
            "a formula": lambda: torch.arange(4.0 * words).view(words, 4).sin(),
        }
        self.words, self.out = nn.Parameter(tables[how]()), nn.Linear(4, classes)
        self.positions = nn.Buffer(torch.tensor(VECTORS))

    def forward(self, ids):
        positions = self.positions[(ids != 0).cumsum(dim=1)]
        return self.out((F.embedding(ids, self.words) + positions).mean(dim=1))


def started(model):
    model, (texts, labels) = model.resolved({}), zip(*labelled(16, 0), strict=True)
    features = Features.of(model.featurizer(), list(texts))
    return model.start(TrainingSet(features, np.array(labels, int), SingleLabel(2)), 1, CALLERS_CPU)


@pytest.mark.parametrize(
    "how",
    [
        "as an attribute",
        "in a list",
        "loaded late",
        "from its weights",
        "resized",
        "only its word vectors",
        "as a sentence encoder",
        "asked for sentences",
        "on altered ids",
    ],
)
def test_a_hub_encoder_is_refused_however_it_is_held(tiny_bert, how):
    with pytest.raises(InputError, match=r"OnAnEncoder gives our word ids to .* tokenizer=NAME"):
        check_model(from_torch(OnAnEncoder, folder=str(tiny_bert), how=how))


def test_a_study_refuses_it_before_anything_trains(tiny_bert, tmp_path):
    encoder = encoder_in(str(tiny_bert))

    class Enclosing(nn.Module):
        def __init__(self, words, classes):
            super().__init__()
            self.out = nn.Linear(16, classes)

        def forward(self, ids):
            return self.out(encoder(ids)[0][:, 0])

    with pytest.raises(InputError, match="Enclosing gives our word ids to a pretrained encoder"):
        sweep_here(Study(datasets=[DATA], models={"m": from_torch(Enclosing)}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("pretrained", r"in 100 ready-made vectors.* Gele\(vectors=FILE\)"),
        ("short", r"vectors for 10 words, but there are 18\. .* vocabulary=10"),
    ],
)
def test_a_table_for_other_words_is_refused(how, message):
    with pytest.raises(InputError, match=message):
        started(from_torch(OnATable, how=how))


@pytest.mark.parametrize(
    "how", ["untrained", "over our own vectors", "large", "zeros", "a formula"]
)
def test_a_module_that_can_work_trains_as_if_it_had_not_been_tried(tiny_bert, monkeypatch, how):
    model = from_torch(OnATable, how=how)
    if how in ("untrained", "over our own vectors"):
        model = from_torch(OnAnEncoder, folder=str(tiny_bert), how=how)
    tried = float(started(model.located(None)).step(np.arange(16))), torch.rand(1)
    monkeypatch.setattr(module, "check_word_tables", lambda *_: None)
    assert tried == (float(started(model).step(np.arange(16))), torch.rand(1))


class WantsAMask(OnATable):
    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids)


def test_what_plainly_needs_a_tokenizer_is_refused_when_the_row_is_made(tiny_bert):
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModel

    for given in (AutoModel, SentenceTransformer, encoder_in(str(tiny_bert))):
        with pytest.raises(InputError, match=r"from_torch cannot take \w+\. .* FineTuned\(NAME\)"):
            from_torch(given)
    with pytest.raises(InputError, match=r"the word ids and nothing else .*'attention_mask'"):
        from_torch(WantsAMask, how="large")
