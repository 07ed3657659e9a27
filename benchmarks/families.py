"""A model of each family that trains on a GPU, with random weights and generated texts."""

import tempfile
from pathlib import Path

import numpy as np
from torch import nn

from benchmarks.variants import VARIANTS
from gele_ray.common import cache
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import (
    Elmo,
    Embeddings,
    FineTuned,
    SetFit,
    Transformer,
    TunedEmbeddings,
    ZeroShot,
    from_torch,
)
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.tiny import FILLER, write_bert, write_elmo

DISTILBERT = {"dim": 768, "hidden_dim": 3072, "n_layers": 6, "n_heads": 12}
MINILM = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
NARROW_MINILM = MINILM | {"hidden_size": 12, "intermediate_size": 24}
MORE_WORD_PIECES = 30_501  # both have 30,522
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


class MeanOfTokens(nn.Module):
    def __init__(self, classes, tokenizer):
        from transformers import AutoModel

        super().__init__()
        self.encoder = AutoModel.from_pretrained(tokenizer)
        self.output = nn.Linear(self.encoder.config.hidden_size, classes)

    def forward(self, input_ids, attention_mask):
        states, mask = self.encoder(input_ids, attention_mask)[0], attention_mask[:, :, None]
        return self.output((states * mask).sum(dim=1) / mask.sum(dim=1))


def named(name, folder, full_width):
    """Returns a model of `NAMES`, and writes the weights that it needs into `folder`. A narrow one
    has the same layers, and so the same operations."""
    if name in VARIANTS:
        return VARIANTS[name].but(**({} if full_width else NARROW_GELE))
    if name == "own module":
        return from_torch(MeanOfWords)
    write, make = _PRETRAINED[name]
    with cache.locked(str(home := folder / write.__name__)):  # several processes may share it
        if not home.exists():
            write(scratch := Path(tempfile.mkdtemp(dir=folder)), full_width)
            scratch.rename(home)
    model = make(str(home))
    return (
        model.but(hidden_size=8) if "hidden_size" in model.settings() and not full_width else model
    )


def lexicon(full_width):
    return [f"w{number}" for number in range(50_000 if full_width else 50)]


def _write_distilbert(folder, full_width):
    sizes = DISTILBERT if full_width else {"n_layers": 6}
    write_bert(folder, more_words=lexicon(full_width)[:MORE_WORD_PIECES], **sizes)


def _write_minilm(folder, full_width):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize
    from transformers import AutoConfig, BertConfig, BertModel

    from gele_ray.encoders.transformer import MODEL_OPTIONS

    with tempfile.TemporaryDirectory() as plain:
        write_bert(plain, more_words=lexicon(full_width)[:MORE_WORD_PIECES])  # for its tokenizer
        sizes = MINILM if full_width else NARROW_MINILM
        config = BertConfig(vocab_size=AutoConfig.from_pretrained(plain).vocab_size, **sizes)
        BertModel(config).save_pretrained(plain)
        encoder = SentenceTransformer(plain, device="cpu", model_kwargs=dict(MODEL_OPTIONS))
        encoder.max_seq_length = 256
        encoder.append(Normalize()).save(str(folder), create_model_card=False)


def _write_elmo(folder, full_width):
    write_elmo(folder, **(ELMO if full_width else {}))


_PRETRAINED = {
    "DBERT": (_write_distilbert, lambda home: Transformer(encoder=home)),
    "DBERT-BiLSTM": (_write_distilbert, lambda home: Transformer(encoder=home, head="bilstm")),
    "DBERT-ft": (_write_distilbert, lambda home: Transformer(encoder=home, fine_tune=True)),
    "ELMo": (_write_elmo, lambda home: Elmo(weights=home)),
    "ELMo-ft": (_write_elmo, lambda home: Elmo(weights=home, fine_tune=True)),
    "FineTuned": (_write_distilbert, FineTuned),
    "LoRA": (_write_distilbert, lambda home: FineTuned(home, lora=8)),
    "own encoder": (_write_distilbert, lambda home: from_torch(MeanOfTokens, tokenizer=home)),
    "SetFit": (_write_minilm, SetFit),
    "TunedEmbeddings": (_write_minilm, TunedEmbeddings),
    "Embeddings": (_write_minilm, Embeddings),
    "ZeroShot": (_write_minilm, lambda home: ZeroShot(home, {"0": "bad", "1": "good"})),
}
NAMES = [*VARIANTS, *_PRETRAINED, "own module"]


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


def first_losses(learner, texts, steps=3):
    """Returns the losses of some steps on the first so many texts, without dropout."""
    for layer in learner.network.modules():  # an encoder's own is no setting of ours
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
    return np.array([float(learner.step(np.arange(texts))) for _ in range(steps)])


def disagreement(model, texts, labels, hardware):
    """Returns the largest relative difference from the CPU's loss over three steps."""
    losses = [
        first_losses(started(without_dropout(model), texts, labels, own)[0], len(texts))
        for own in (CALLERS_CPU, hardware)
    ]
    return float(np.abs(np.divide(*losses) - 1).max())
