"""Small random encoders and corpora in the published formats. They say nothing about quality."""

import json
import random

import numpy as np
import torch

from gele_ray.encoders.elmo_files import ElmoOptions

GOOD, BAD = ["good", "great", "fine"], ["bad", "poor", "awful"]
FILLER = ["the", "a", "film", "was", "very", "so", "it", "camera", "and", "."]


def sentence(rng, positive):
    words = rng.choices(FILLER, k=rng.randint(2, 9)) + rng.choices(GOOD if positive else BAD, k=2)
    return " ".join(rng.sample(words, len(words)))


def labelled(count, seed):
    rng = random.Random(seed)
    return [(sentence(rng, i % 2), str(i % 2)) for i in range(count)]


def reviews(count, seed):
    """A third of the texts have no cue, so that a model has something to abstain on."""
    import polars as pl

    rng, rows = random.Random(seed), []
    for _ in range(count):
        positive = rng.random() < 0.5
        cues = rng.choices(GOOD if positive else BAD, k=3) if rng.random() < 0.67 else []
        words = rng.choices(FILLER, k=12) + cues
        rows.append({"text": " ".join(rng.sample(words, len(words))), "label": "np"[positive]})
    return pl.DataFrame(rows)


def write_bert(folder, seed=0, more_words=(), **sizes):
    from transformers import BertTokenizer, DistilBertConfig, DistilBertModel

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *GOOD, *BAD, *FILLER, *more_words]
    BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"dim": 16, "hidden_dim": 32, "n_layers": 3, "n_heads": 2} | sizes
    config = DistilBertConfig(vocab_size=len(words), max_position_embeddings=300, **sizes)
    DistilBertModel(config).save_pretrained(folder)
    return folder


def write_gpt2(folder):
    """A decoder whose tokenizer, like GPT-2's, has no padding token and adds no special ones."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2Model, PreTrainedTokenizerFast

    words = [*GOOD, *BAD, *FILLER, "<unk>", "<end>"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"eos_token": "<end>", "unk_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64}
    ends = dict.fromkeys(("bos_token_id", "eos_token_id"), len(words) - 1)
    GPT2Model(GPT2Config(vocab_size=len(words), **sizes, **ends)).save_pretrained(folder)
    return folder


def write_elmo(folder, projection=6, cell=10, character=4, filters=((1, 4), (3, 8)), highways=1):
    import h5py

    lstm = {"projection_dim": projection, "dim": cell, "n_layers": 2, "use_skip_connections": True}
    cnn = {"embedding": {"dim": character}, "filters": filters, "n_highway": highways}
    options = {
        "lstm": {**lstm, "cell_clip": 3, "proj_clip": 3},
        "char_cnn": {**cnn, "activation": "relu", "max_characters_per_token": 50},
    }
    (folder / "options.json").write_text(json.dumps(options))
    rng = np.random.default_rng(0)
    with h5py.File(folder / "weights.hdf5", "w") as file:
        for name, shape in ElmoOptions.read(folder / "options.json").shapes().items():
            scale = 1 if name == "char_embed" else shape[-2:][0] ** -0.5
            file[name] = (rng.random(shape, dtype=np.float32) - 0.5) * np.float32(3 * scale)
    return folder


def write_benchmarks(folder):
    """A data folder with every set that the three pretrained studies use."""
    rng = random.Random(0)

    def write(name, lines):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines))

    for stem in ("rt-polaritydata/rt-polarity", "customerr/custrev"):
        for suffix, positive in (("pos", True), ("neg", False)):
            write(f"{stem}.{suffix}", (sentence(rng, positive) for _ in range(20)))
    for stem in ("train", "dev", "test", "test_china"):
        rows = (
            {"id": i, "text": sentence(rng, i % 4 == 0), "label": int(i % 4 == 0)}
            for i in range(12)
        )
        write(f"protest_news/{stem}_filled.json", map(json.dumps, rows))
    for name, more_fields in (("yelp_review_full", 0), ("ag_news", 1), ("yahoo_answers", 2)):
        for split in ("train", "test"):
            rows = (f'{i % 2 + 1},"{sentence(rng, i % 2)}"' + "," * more_fields for i in range(20))
            write(f"{name}_csv/{split}.csv", rows)
    write("vectors.txt", (f"{word} {' '.join(['0.5'] * 8)}" for word in GOOD + FILLER))
    return folder
