"""`SetFit`. Its export and multi-label data are tested with every family."""

import numpy as np
import pytest
import torch

from gele_ray import Study
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.encoders.sentence_network import new_encoder
from gele_ray.features.featurizer import Features
from gele_ray.models import Embeddings, SetFit
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.support import Listed, sweep_here
from tests.tiny import labelled, write_bert

pytestmark = pytest.mark.xdist_group("embeddings")


def test_its_loss_is_sentence_transformers_cosine_loss_over_balanced_pairs(tmp_path):
    from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss

    folder = write_bert(tmp_path, dropout=0, attention_dropout=0)
    texts, labels = ["good film", "so great", "bad film", "it was poor"], np.array([1, 1, 0, 0])
    model = SetFit(folder).located(None).resolved({})
    train = TrainingSet(Features.of(model.featurizer(), texts), labels, SingleLabel(2))
    found = float(model.start(train, 0, CALLERS_CPU).step(np.array([0, 2]))) / 2

    encoder = new_encoder(folder)

    def loss(pairs, cosine):
        sides = [encoder.preprocess([texts[pair[side]] for pair in pairs]) for side in (0, 1)]
        return CosineSimilarityLoss(encoder)(sides, torch.full([len(pairs)], cosine)).item()

    within, across = loss([(0, 1), (2, 3)], 1.0), loss([(0, 2), (0, 3), (1, 2), (1, 3)], 0.0)
    assert found == pytest.approx((within + across) / 2, abs=1e-5)


@pytest.mark.usefixtures("no_timing")
def test_it_learns_what_the_frozen_encoder_lacks_and_leaves_that_one_alone(tmp_path, tiny_bert):
    sizes = {"train": 100, "validation": 100, "test": 200}
    padded = " the film was so very" * 4  # which drowns the cues in a frozen mean
    data = Listed(
        {
            split: [
                (text + padded[: 5 * (n // 2 % 16)], y)
                for n, (text, y) in enumerate(labelled(size, split))
            ]
            for split, size in sizes.items()
        }
    )

    def scores(folder, **rows):
        found = sweep_here(Study(datasets=[data], models=rows, seeds=1), tmp_path / folder).results
        return [found.score("listed", name).mean for name in rows]

    (frozen,) = scores("before", frozen=Embeddings(tiny_bert))
    (tuned,) = scores("tuned", tuned=SetFit(tiny_bert, lr=0.005, max_epochs=15, patience=15))
    assert 100 - tuned < (100 - frozen) / 2
    uncached = Embeddings(tiny_bert, max_length=100)
    assert scores("after", frozen=uncached) == [frozen]
