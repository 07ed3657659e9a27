"""Training functions as a user would write them."""

import random

import numpy as np
import torch
from torch import nn

WIDTH = 32


def vectors(texts):
    found = torch.zeros(len(texts), WIDTH)
    for row, text in enumerate(texts):
        for word in text.split():
            found[row, sum(word.encode()) % WIDTH] += 1
    return found


def network(classes, hidden):
    return nn.Sequential(nn.Linear(WIDTH, hidden), nn.Dropout(0.2), nn.Linear(hidden, classes))


def train(run, lr=0.05, hidden=8, epochs=3):
    """It draws on all three generators, and so does its `predict`, as a DataLoader would."""
    model = network(len(run.classes), hidden)
    optimizer = torch.optim.Adam(model.parameters(), lr * random.uniform(0.9, 1.1))
    inputs, labels = vectors(run.texts), torch.tensor(run.labels)
    loss_of = nn.CrossEntropyLoss() if labels.dim() == 1 else nn.BCEWithLogitsLoss()

    def predict(texts):
        torch.rand(1)
        return model.eval()(vectors(texts))

    for _ in range(epochs):
        for rows in np.array_split(np.random.permutation(len(labels)), 4):
            optimizer.zero_grad()
            loss = loss_of(model.train()(inputs[rows]), labels[rows])
            loss.backward()
            optimizer.step()
        if not run.check(predict, loss):
            break
    torch.save({"state": model.state_dict(), "classes": len(run.classes)}, run.folder / "model.pt")
    (run.folder / "log.txt").write_text(f"seed {run.seed}")
    return predict


def load(folder, hidden):
    saved = torch.load(folder / "model.pt")
    model = network(saved["classes"], hidden).eval()
    model.load_state_dict(saved["state"])
    return lambda texts: model(vectors(texts))


def right_on(share):
    """A `predict` that gets that share of `numbered()` right."""

    def predict(texts):
        rows = [text.split() for text in texts]
        return np.eye(2)[["ab".index(y) ^ (int(n) >= round(100 * share)) for _, n, y in rows]]

    return predict


def scripted(run, curve=(0.6, 0.9, 0.7), x=0.0, keeps_best=False, obeys=True):
    for share in curve:
        goes_on = run.check(predict := right_on(share - x))
        (run.folder / "checks.txt").write_text(f"{len(run.scores)} {goes_on}")
        if obeys and not goes_on:
            break
        if run.is_best:
            best = predict
    return best if keeps_best else predict
