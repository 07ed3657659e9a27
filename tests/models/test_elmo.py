import json

import h5py
import numpy as np
import pytest
import torch

from gele_ray import InputError, Study
from gele_ray.common.hardware import Hardware
from gele_ray.encoders.elmo import ElmoEncoder
from gele_ray.features.featurizer import Features
from gele_ray.models import Elmo
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.support import Scripted, numbered, sweep_here
from tests.tiny import write_elmo


@pytest.fixture
def toy(real_data):
    folder = real_data / "elmo_fixture"
    encoder = Elmo(weights=folder).located(None).resolved({}).states().new_encoder()
    lists = json.loads((folder / "sentences.json").read_text())
    with torch.no_grad():
        yield folder, encoder, [[sentence.split() for sentence in own] for own in lists]


def expected_top_layer(folder, k, i):
    with h5py.File(folder / f"lm_embeddings_{k}.hdf5") as file:
        return np.concatenate(file[str(i)][...], axis=1)


def test_all_thirty_sentences_match_the_fixture_with_carried_state(toy):
    folder, encoder, lists = toy
    state, errors = {}, []
    for i, batch in enumerate(zip(*lists, strict=True)):
        layers = encoder(list(batch), state)
        for k, words in enumerate(batch):
            found = layers[k, : len(words), -1].numpy()
            errors.append(np.abs(found - expected_top_layer(folder, k, i)).max())
    assert len(errors) == 30 and max(errors) < 1e-5


def test_token_vectors_match_the_fixture(toy):
    folder, encoder, _ = toy
    tokens = (folder / "vocab_test.txt").read_text(encoding="utf-8").strip().split("\n")
    with h5py.File(folder / "elmo_token_embeddings.hdf5") as file:
        np.testing.assert_allclose(encoder.token_vectors(tokens), file["embedding"], atol=1e-5)


def test_without_a_state_every_text_starts_from_zero(toy):
    folder, encoder, lists = toy
    encoder([lists[1][4]])
    found = encoder([lists[0][0]])[0, :, -1]
    np.testing.assert_allclose(found, expected_top_layer(folder, 0, 0), atol=1e-5)


@torch.no_grad()
def test_a_texts_vectors_do_not_depend_on_its_batch(tiny_elmo):
    encoder = ElmoEncoder(tiny_elmo, 60)
    texts = encoder.tokenize(["One", "Ünïcode , and " + "x" * 70, " ", "a b c d e f g h a"])
    together = encoder(texts)
    for row, words in zip(together, texts, strict=True):
        torch.testing.assert_close(row[: len(words)], encoder([words])[0])
        assert not row[len(words) :].any()
    cut, same, shorter = encoder.token_vectors(["x" * 70, "x" * 48, "x" * 2])
    assert torch.allclose(cut, same) and not torch.allclose(cut, shorter)


def test_the_original_size_loads_and_takes_a_fine_tuning_step(tmp_path):
    filters = list(zip(range(1, 8), [32, 32, 64, 128, 256, 512, 1024], strict=True))
    write_elmo(tmp_path, projection=512, cell=4096, character=16, filters=filters, highways=2)
    model = Elmo(weights=tmp_path, fine_tune=True).located(None).resolved({})
    features = Features.of(model.featurizer(), ["a good film", "bad"])
    learner = model.start(TrainingSet(features, np.array([1, 0]), SingleLabel(2)), 1, Hardware())
    parameters = list(learner.encoder.parameters())
    assert sum(parameter.numel() for parameter in parameters) == 93_600_848
    before = [parameter.detach().double().sum() for parameter in parameters]
    assert np.isfinite(learner.step(np.arange(2)))
    assert all(p.double().sum() != old for p, old in zip(parameters, before, strict=True))
    (tmp_path / "weights.hdf5").unlink()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("weights.hdf5", lambda content: content[:-2000], "cut short"),
        (
            "options.json",
            lambda content: content.replace(b'"dim": 10', b'"dim": 11'),
            "does not fit",
        ),
        ("options.json", lambda content: b"<html>", "not ELMo's options.json"),
    ],
)
def test_files_that_cannot_work_are_refused_before_training(tmp_path, name, change, message):
    path = write_elmo(tmp_path) / name
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        Elmo(weights=tmp_path).located(None).resolved({})


def test_without_its_extra_elmo_is_a_dash_that_names_the_extra(tiny_elmo, tmp_path, monkeypatch):
    monkeypatch.setattr("gele_ray.common.errors.find_spec", lambda name: name != "h5py")
    study = Study(
        datasets=[numbered(20)], models={"ELMo": Elmo(weights=tiny_elmo), "s": Scripted()}
    )
    rows = sweep_here(study, tmp_path).results
    assert "needs the extra 'elmo'" in rows.index.models["ELMo"].unavailable
    assert rows.scored("numbered") == ["s"]
