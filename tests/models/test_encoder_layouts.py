"""Tiny encoders in the layouts of published ones, against sentence-transformers' own vectors."""

import json
import shutil
from fnmatch import fnmatch

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from gele_ray import InputError, Study, load_model
from gele_ray.cli.main import main
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import Embeddings, FineTuned, Transformer
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.models.test_embeddings import TEXTS, ready, vectors
from tests.support import Listed, sweep_here
from tests.tiny import BAD, GOOD, labelled

pytestmark = pytest.mark.xdist_group("embeddings")

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def words_of(bert):
    return transformers.AutoTokenizer.from_pretrained(bert)


def save(folder, *parts, **options):
    encoder = SentenceTransformer(modules=list(parts), device="cpu", **options)
    encoder.save(str(folder), create_model_card=False)


def pooled(folder, mode="mean"):
    return modules.Transformer(str(folder), max_seq_length=64), modules.Pooling(16, mode)


def deberta(folder, bert):
    """Its tokenizer is only spm.model."""
    from sentencepiece import SentencePieceTrainer

    special = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]"}
    special |= {"unk_piece": "[UNK]", "pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    config = transformers.DebertaV2Config(vocab_size=50, intermediate_size=16, **SIZES)
    transformers.DebertaV2Model(config).save_pretrained(folder)
    with (folder / "spm.model").open("wb") as file:
        texts = (text for text, _ in labelled(200, 0))
        SentencePieceTrainer.train(
            sentence_iterator=texts, model_writer=file, vocab_size=40, minloglevel=2, **special
        )
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')


def sentence_t5(folder, bert):
    """Only the encoder's half of T5, as in gtr too."""
    config = transformers.T5Config(vocab_size=30, d_kv=8, d_ff=16, **SIZES)
    transformers.T5EncoderModel(config).save_pretrained(folder / "t5")
    words_of(bert).save_pretrained(folder / "t5")
    save(folder, *pooled(folder / "t5"), modules.Dense(16, 8), modules.Normalize())


def chat_decoder(folder, bert):
    config = transformers.Qwen3Config(
        vocab_size=30, intermediate_size=16, num_key_value_heads=2, head_dim=8, **SIZES
    )
    transformers.Qwen3Model(config).save_pretrained(folder / "decoder")
    tokenizer = words_of(bert)
    tokenizer.chat_template = "{% for m in messages %}the {{ m['content'] }} .{% endfor %}"
    tokenizer.save_pretrained(folder / "decoder")
    save(folder, *pooled(folder / "decoder", "lasttoken"))
    assert (folder / "chat_template.jinja").exists()


def static(folder, bert):
    save(folder, modules.StaticEmbedding(words_of(bert), embedding_dim=16))


def potion(folder, bert):
    """As model2vec writes it."""
    from safetensors.torch import save_file

    static(folder, bert)
    save_file({"embeddings": torch.randn(30, 16).half()}, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "model2vec", "hidden_dim": 16}')
    (folder / "config_sentence_transformers.json").unlink()
    listed = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate([(".", "StaticEmbedding"), ("1_Normalize", "Normalize")])
    ]
    (folder / "modules.json").write_text(json.dumps(listed))


def in_a_subfolder(folder, bert):
    """As the library's first versions wrote it."""
    save(folder, *pooled(bert))
    shutil.copytree(bert, folder / "0_Transformer")
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()
    (folder / "sentence_bert_config.json").rename(
        folder / "0_Transformer/sentence_bert_config.json"
    )
    listed = json.loads((folder / "modules.json").read_text())
    listed[0]["path"] = "0_Transformer"
    (folder / "modules.json").write_text(json.dumps(listed))


def routed(folder, bert):
    queries = [modules.StaticEmbedding(words_of(bert), embedding_dim=16)]
    save(folder, modules.Router.for_query_document(queries, list(pooled(bert))))


def bag_of_words(folder, bert):
    save(folder, modules.BoW(vocab=[*GOOD, *BAD]))


LAYOUTS = [deberta, sentence_t5, chat_decoder, static, potion, in_a_subfolder, routed]


def their_vectors(folder):
    return SentenceTransformer(str(folder), device="cpu").encode(TEXTS)


@pytest.mark.parametrize("write", [*LAYOUTS, bag_of_words])
def test_a_folder_gives_the_librarys_vectors(tmp_path, tiny_bert, write):
    write(tmp_path, tiny_bert)
    np.testing.assert_allclose(vectors(Embeddings(tmp_path)), their_vectors(tmp_path), atol=1e-5)


@pytest.mark.parametrize("write", LAYOUTS)
def test_so_does_a_download(tmp_path, tiny_bert, write, monkeypatch):
    write(remote := tmp_path / "remote", tiny_bert)
    cached = tmp_path / "hub/models--a--b"

    def snapshot_download(_, allow_patterns):
        (cached / "refs").mkdir(parents=True, exist_ok=True)
        (cached / "refs/main").write_text("0" * 40)
        for path in remote.rglob("*.*"):
            name = path.relative_to(remote)
            if any(fnmatch(str(name), pattern) for pattern in allow_patterns):
                copy = cached / "snapshots" / ("0" * 40) / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cached.parent))
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: None)
    (download,) = Embeddings("a/b").source().downloads(None)
    download.fetch()
    np.testing.assert_allclose(vectors(Embeddings("a/b")), their_vectors(remote), atol=1e-5)


@pytest.mark.parametrize("write", [chat_decoder, potion])
def test_an_export_needs_nothing_of_the_folder(tmp_path, tiny_bert, write):
    write(folder := tmp_path / "encoder", tiny_bert)
    data = Listed({name: labelled(40, name) for name in ("train", "validation", "test")})
    study = Study(datasets=[data], models={"m": Embeddings(folder)}, seeds=1)
    results = sweep_here(study, tmp_path / "results").results
    assert main(["export", str(tmp_path / "results"), "--to", str(tmp_path / "model")]) == 0
    shutil.rmtree(folder)
    texts, labels = zip(*data.splits["test"], strict=True)
    right = np.equal(load_model(tmp_path / "model").predict(list(texts)), labels)
    assert 100 * right.mean() == pytest.approx(results.score("listed", "m", "test").mean)


def first_loss(model):
    model = ready(model)
    features = Features.of(model.featurizer(), TEXTS[:3], CALLERS_CPU)
    train = TrainingSet(features, np.array([0, 1, 1]), SingleLabel(2))
    return float(model.start(train, 1, CALLERS_CPU).step(np.arange(3)))


def test_the_networks_train_on_them_too(tmp_path, tiny_bert):
    deberta(tmp_path / "deberta", tiny_bert)
    sentence_t5(tmp_path / "t5", tiny_bert)
    assert first_loss(FineTuned(tmp_path / "deberta")) > 0
    assert first_loss(Transformer(encoder=tmp_path / "t5", layers=1, fine_tune=True)) > 0
    with pytest.raises(InputError, match="without its decoder"):
        first_loss(FineTuned(tmp_path / "t5"))


def test_missing_weights_are_still_never_made_up(tmp_path, tiny_bert):
    save(tmp_path, *pooled(tiny_bert))
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"n_layers": 3', '"n_layers": 4'))
    with pytest.raises(InputError, match="arrays are missing"):
        vectors(Embeddings(tmp_path))


def test_files_that_loading_never_reads_stay_out_of_run_ids(tmp_path, tiny_bert):
    save(tmp_path, *pooled(tiny_bert))
    before = ready(Embeddings(tmp_path)).identity()
    for name in ("data_config.json", "onnx/config.json", "run_1_best/model.safetensors"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("{}")
    assert ready(Embeddings(tmp_path)).identity() == before


SEARCH = "Instruct: Given a web search query, retrieve passages\nQuery:"
CLASSIFY = "Instruct: Classify the given text\nQuery:"


@pytest.mark.parametrize(
    ("name", "prompts", "expected"),
    [
        ("nomic-embed-text-v1.5", {}, "classification: "),
        (f"models--nomic-ai--nomic-embed-text-v1/snapshots/{'a' * 40}", {}, "classification: "),
        ("Qwen3-Embedding-0.6B", {"query": SEARCH, "document": ""}, CLASSIFY),
        ("renamed", {"query": SEARCH, "document": ""}, CLASSIFY),
        ("multilingual-e5-large-instruct", {}, f"{CLASSIFY} "),
        ("e5-mistral-7b-instruct", {"web_search_query": f"{SEARCH} "}, f"{CLASSIFY} "),
        ("renamed", {"query": "query: ", "passage": "passage: "}, "query: "),
        ("renamed", {"query": "a ", "document": "b ", "Classification": "it "}, "it "),
        ("arctic", {"query": "Represent this sentence for searching: "}, ""),
    ],
)
def test_each_text_gets_the_prompt_for_classifying(tmp_path, tiny_bert, name, prompts, expected):
    save(folder := tmp_path / name, *pooled(tiny_bert), prompts=prompts)
    assert ready(Embeddings(folder)).prefix == expected
    theirs = SentenceTransformer(str(folder), device="cpu").encode(TEXTS, prompt=expected)
    np.testing.assert_allclose(vectors(Embeddings(folder)), theirs, atol=1e-5)
