"""A model of each family that trains on a GPU, with random weights and generated texts."""

import numpy as np
from torch import nn

from benchmarks.variants import VARIANTS
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import Elmo, FineTuned, Transformer, from_torch
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.tiny import FILLER, write_bert, write_elmo

DISTILBERT = {"dim": 768, "hidden_dim": 3072, "n_layers": 6, "n_heads": 12}
ELMO_FILTERS = ((1, 32), (2, 32), (3, 64), (4, 128), (5, 256), (6, 512), (7, 1024))
ELMO = {"projection": 512, "cell": 4096, "character": 16, "filters": ELMO_FILTERS, "highways": 2}
NARROW_GELE = {"word_dim": 8, "filters": 4, "rnn_size": 5, "drnn_size": 5}


class MeanOfWords(nn.Module):
    def __init__(self, vocabulary_size, classes):
        super().__init__()
        self.words = nn.Embedding(vocabulary_size, 64, padding_idx=0)
        self.output = nn.Linear(64, classes)

    def forward(self, ids):
        return self.output(self.words(ids).sum(dim=1) / (ids > 0).sum(dim=1, keepdim=True))


def families(folder, full_width):
    """Returns the models by name. Narrow ones have the same layers, and so the same operations."""
    (folder / "elmo").mkdir()
    bert = write_bert(folder / "bert", **(DISTILBERT if full_width else {"n_layers": 6}))
    elmo = write_elmo(folder / "elmo", **(ELMO if full_width else {}))
    head = {} if full_width else {"hidden_size": 8}
    gele = {name: own.but(**({} if full_width else NARROW_GELE)) for name, own in VARIANTS.items()}
    return gele | {
        "DBERT": Transformer(encoder=bert, **head),
        "DBERT-BiLSTM": Transformer(encoder=bert, head="bilstm", **head),
        "DBERT-ft": Transformer(encoder=bert, fine_tune=True, **head),
        "ELMo": Elmo(weights=elmo, **head),
        "ELMo-ft": Elmo(weights=elmo, fine_tune=True, **head),
        "FineTuned": FineTuned(str(bert)),
        "LoRA": FineTuned(str(bert), lora=8),
        "own module": from_torch(MeanOfWords),
    }


def generated(count, words):
    """Returns texts of `words` words at most and half that at least, and their labels."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(words // 2, words + 1, count)
    return [" ".join(rng.choice(FILLER, length)) for length in lengths], np.arange(count) % 2


def ready(model):
    return model.located(None).resolved({"classes": ["0", "1"]})


def started(model, texts, labels, hardware=CALLERS_CPU):
    """Returns a learner, and the texts' features."""
    features = Features.of(model.featurizer(), texts, hardware)
    return model.start(TrainingSet(features, labels, SingleLabel(2)), 1, hardware), features


def without_dropout(model):
    return model.but(dropout=0.0) if "dropout" in model.settings() else model


def disagreement(model, texts, labels, hardware):
    """Returns the largest relative difference from the CPU's loss over three steps."""
    losses = []
    for own in (CALLERS_CPU, hardware):
        learner, _ = started(without_dropout(model), texts, labels, own)
        for layer in learner.network.modules():  # a frozen encoder's own is no setting of ours
            layer.p = 0.0 if isinstance(layer, nn.Dropout) else getattr(layer, "p", None)
        losses.append([float(learner.step(np.arange(len(texts)))) for _ in range(3)])
    return float(np.abs(np.divide(*losses) - 1).max())
