"""A plain PyTorch loop, tuned and ablated: gele-ray sweep examples/pytorch_loop.py"""

import torch
from ray import tune
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import nn

from gele_ray import Search, Study, leave_one_out
from gele_ray.data import distant_cue
from gele_ray.models import from_function


def train(run, lr=0.01, hidden=64, dropout=0.2, epochs=8):
    tfidf = TfidfVectorizer(max_features=5000).fit(run.texts)
    width, classes = len(tfidf.vocabulary_), len(run.classes)
    layers = [nn.Linear(width, hidden), nn.ReLU()] if hidden else []
    model = nn.Sequential(*layers, nn.Dropout(dropout), nn.Linear(hidden or width, classes))
    optimizer = torch.optim.Adam(model.to(run.device).parameters(), lr)

    def logits(texts):
        return model(torch.tensor(tfidf.transform(texts).toarray()).float().to(run.device))

    labels = torch.tensor(run.labels, device=run.device)
    for _ in range(epochs):
        model.train()
        for rows in torch.randperm(len(labels)).split(32):
            loss = nn.functional.cross_entropy(logits([run.texts[i] for i in rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        model.eval()
        if not run.check(logits):  # scores validation; False once the trial is pruned
            break
    return logits


study = Study(
    datasets=[distant_cue()],  # or labelled_texts("tickets.csv")
    models=leave_one_out(from_function(train), hidden=0, dropout=0),
    search=Search({"lr": tune.loguniform(1e-3, 0.1)}, trials=6, prune=True),
)
