"""Models as a user would write them."""

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from torch import nn

from gele_ray.models import (
    Elmo,
    Embeddings,
    FineTuned,
    LinearSvm,
    NaiveBayes,
    NgramSvm,
    SetFit,
    Transformer,
    TunedEmbeddings,
    ZeroShot,
    from_sklearn,
    from_torch,
)
from tests.support import TINY


class Mean(nn.Module):
    def __init__(self, words, classes, width=16, masked=True):
        super().__init__()
        self.embedding, self.out = (
            nn.Embedding(words, width, padding_idx=0),
            nn.Linear(width, classes),
        )
        self.masked = masked

    def forward(self, ids):
        lengths = (ids != 0).sum(dim=1, keepdim=True) if self.masked else ids.shape[1]
        return self.out(self.embedding(ids).sum(dim=1) / lengths)


class Pooled(nn.Module):
    """A Hub encoder under its own pooling and head."""

    def __init__(self, classes, tokenizer, pooling="mean", pull=0.0):
        from transformers import AutoModel

        super().__init__()
        self.encoder, self.pooling, self.pull = AutoModel.from_pretrained(tokenizer), pooling, pull
        self.out = nn.Linear(self.encoder.config.hidden_size, classes)

    def forward(self, input_ids, attention_mask):
        states, mask = self.encoder(input_ids, attention_mask)[0], attention_mask[:, :, None]
        vectors = (states * mask).sum(1) / mask.sum(1) if self.pooling == "mean" else states[:, 0]
        logits = self.out(vectors)
        return (logits, self.pull * vectors.var(dim=0, correction=0).sum()) if self.pull else logits


class Gated(nn.Module):
    """An Encoder1."""

    width = 6

    def __init__(self, word_dim):
        super().__init__()
        self.layer = nn.Linear(word_dim, 2 * self.width)

    def forward(self, words, mask):
        return nn.functional.glu(self.layer(words))


class Pairs(nn.Module):
    """An Encoder2 over each word and the one before it."""

    width, reach = 12, (1, 0)

    def __init__(self, word_dim):
        super().__init__()
        self.layer = nn.Linear(3 * word_dim, self.width)

    def forward(self, words, guide, mask):
        before = nn.functional.pad(words, (0, 0, 1, 0))[:, :-1]
        return self.layer(
            torch.cat([before, words, 0 * words if guide is None else guide], 2)
        ).tanh()


class Shouting(TransformerMixin, BaseEstimator):
    def fit(self, texts, labels=None):
        return self

    def transform(self, texts):
        return np.char.upper(texts).tolist()


def every_family(bert, elmo):
    gele, small = (
        TINY.but(word_dim=16, filters=8),
        {"hidden_size": 16, "lr": 0.01, "max_length": 20},
    )
    shouting = make_pipeline(Shouting(), TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    return {
        "CNN": gele,
        "Attention-DRNN-A": gele.but(
            encoder1="attention", encoder2="drnn", mode="attend", drnn_size=12
        ),
        "own Encoder1": gele.but(encoder1=Gated, mode="attend"),
        "own Encoder2": gele.but(encoder1="cnn", encoder2=Pairs),
        "frozen": Transformer(encoder=bert, **small),
        "fine-tuned": Transformer(encoder=bert, fine_tune=True, **small),
        "ELMo": Elmo(weights=elmo, head="bilstm", dropout=0, **{**small, "lr": 0.03}),
        "ELMo-ft": Elmo(weights=elmo, fine_tune=True, **small),
        "MNB": NaiveBayes(),
        "LSVM": LinearSvm(),
        "NGRAM": NgramSvm(),
        "embeddings": Embeddings(bert),
        "layers": Embeddings(bert, layers=2, pooling="both", head="kernel"),
        "tuned embeddings": TunedEmbeddings(bert, top_layers=2, lr=0.01),
        "zero-shot": ZeroShot(bert, {"0": "bad poor", "1": "good great"}),
        "full": FineTuned(bert, lr=0.01, max_length=20),
        "LoRA": FineTuned(bert, lora=4, lr=0.02, max_length=20),
        "top": FineTuned(bert, top_layers=2, lr=0.01, max_length=20),
        "SetFit": SetFit(bert, lr=0.001, max_epochs=2),
        "torch": from_torch(Mean, width=8, lr=0.05),
        "over tokens": from_torch(Pooled, tokenizer=bert, lr=0.01, max_length=20),
        "pipeline": from_sklearn(shouting),
        "estimator": from_sklearn(SGDClassifier(alpha=0.01)),
    }


FAMILIES = list(every_family("bert", "elmo"))
