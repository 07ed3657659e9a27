"""One training step on some rows, as a function: ours, and the plain model's with our weights."""

import torch

from benchmarks import plain
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.learner import new_optimiser, train_step
from gele_ray.models.gele.network import GeleNetwork
from gele_ray.task.tasks import SingleLabel

CPU = torch.device("cpu")


def packed_stepper(model, texts, labels, device=CPU):
    # The paper's vocabulary size, even where a slice of the data has fewer words.
    network = GeleNetwork(model, model.vocabulary, SingleLabel(int(labels.max()) + 1)).to(device)
    optimiser = new_optimiser(network)

    def step(rows):
        batch = Batch(texts, rows, device)
        return train_step(network, optimiser, batch, batch.tensor(labels[rows]))

    return network, step


def plain_stepper(model, network, texts, labels, device=CPU):
    reference = plain.PlainGele(model, model.vocabulary, int(labels.max()) + 1).to(device)
    reference.load_state_dict(network.state_dict())
    optimiser = plain.optimiser(reference)

    def step(rows):
        ids = [texts.ids[texts.offsets[row] : texts.offsets[row + 1]] for row in rows]
        targets = torch.from_numpy(labels[rows]).to(device)
        return plain.train_step(reference, optimiser, plain.pad(ids, device), targets)

    return step
