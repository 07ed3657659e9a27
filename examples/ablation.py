import torch
from ray import tune
from sklearn.feature_extraction.text import TfidfVectorizer

from gele_ray import Search, Study, data, leave_one_out, models


def train(run, lr=0.03, trigrams=True, idf=True):
    texts, labels = run.texts, torch.tensor(run.labels)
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


banking = data.labelled_texts("train.csv", test="test.csv")
ablation = leave_one_out(models.from_function(train), trigrams=False, idf=False)
search = Search({"lr": tune.loguniform(0.01, 0.3)}, trials=4)
study = Study(datasets=[banking], models=ablation, search=search, seeds=3, metric="accuracy")
