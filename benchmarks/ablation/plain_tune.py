"""examples/ablation.py in plain Ray Tune: the same searches and seeds, and a t-test over seeds."""

import pandas as pd
import torch
from ray import tune
from ray.tune.search.optuna import OptunaSearch
from scipy.stats import ttest_ind
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split


def train(texts, labels, lr=0.03, trigrams=True, idf=True):
    sizes = (2, 3) if trigrams else (2, 2)
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, use_idf=idf)
    x = torch.tensor(tfidf.fit_transform(texts).toarray()).float()
    model = torch.nn.Linear(x.shape[1], int(labels.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr)
    for _ in range(3):
        for rows in torch.randperm(len(x)).split(128):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), labels[rows]).backward()
            optimizer.step()
    return lambda texts: model(torch.tensor(tfidf.transform(texts).toarray()).float())


def trial(config, training, scored):
    torch.manual_seed(config.pop("seed", 0))
    predict = train(training["text"], torch.tensor(training["label"].to_numpy()), **config)
    answers = predict(scored["text"]).argmax(dim=1).numpy()
    return {"accuracy": (answers == scored["label"]).mean()}


def tuned(space, scored, **search):
    config = tune.TuneConfig(metric="accuracy", mode="max", reuse_actors=True, **search)
    trainable = tune.with_parameters(trial, training=training, scored=scored)
    return tune.Tuner(trainable, param_space=space, tune_config=config).fit()


labelled, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
classes = sorted(set(labelled["category"]))
for frame in (labelled, test):
    frame["label"] = frame["category"].map(classes.index)
training, validation = train_test_split(
    labelled, test_size=0.15, stratify=labelled["label"], random_state=0
)
variants = {"full": {}, "without trigrams": {"trigrams": False}, "without idf": {"idf": False}}
scores = {}
for name, changes in variants.items():
    space = {"lr": tune.loguniform(0.01, 0.3), **changes}
    best = tuned(space, validation, search_alg=OptunaSearch(seed=0), num_samples=4)
    finals = tuned({**best.get_best_result().config, "seed": tune.grid_search([1, 2, 3])}, test)
    scores[name] = pd.Series([100 * final.metrics["accuracy"] for final in finals])
for name, own in scores.items():
    p = ttest_ind(own, scores["full"], equal_var=False).pvalue
    print(f"{name:20}{own.mean():.1f} ± {own.std():.1f}, p = {p:.3f}")
