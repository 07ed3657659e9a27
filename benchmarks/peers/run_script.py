"""A practitioner's script, in scikit-learn. It tries a few heads on n-grams and on each encoder,
and trains the best on validation again with the validation rows. Pairs, columns and ratings get the
features or the head that suit them."""

import numpy as np
from files import JOB, prompt_of, rows_of, texts_and_labels, write_answers
from scipy import sparse
from sentence_transformers import SentenceTransformer
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

SCORES = {
    "accuracy": accuracy_score,
    "macro_f1": lambda truth, found: f1_score(truth, found, average="macro"),
    "kappa": lambda truth, found: cohen_kappa_score(truth, found, weights="quadratic"),
}
rows = rows_of("train", "validation", "test")
texts, names = texts_and_labels("train", "validation", "test")
n_train, n_known = len(rows_of("train")), len(rows_of("train", "validation"))
classes = JOB.order or sorted(set(names[:n_known]))
labels = np.array([classes.index(name) for name in names[:n_known]])


class Ranks(BaseEstimator):
    """Ridge regression on the classes' ranks, cut where each class gets its share of the rows."""

    def __init__(self, alpha):
        self.alpha = alpha

    def fit(self, features, ranks):
        self.ridge_ = Ridge(self.alpha).fit(features, ranks)
        shares = np.bincount(ranks).cumsum() / len(ranks)
        self.cuts_ = np.quantile(cross_val_predict(self.ridge_, features, ranks), shares[:-1])
        return self

    def predict(self, features):
        return np.searchsorted(self.cuts_, self.ridge_.predict(features))


def embedded(encoder, given):
    model = SentenceTransformer(encoder, device="cpu")
    return model.encode(given, prompt=prompt_of(encoder), normalize_embeddings=True)


def of_pairs():
    first, second = ([row[name] for row in rows] for name in JOB.texts)
    for encoder in JOB.encoders:
        u, v = np.split(embedded(encoder, first + second), 2)
        heads = [LogisticRegression(C=0.01, max_iter=300), SVC(C=1), SVC(C=4)]
        scaled = [make_pipeline(StandardScaler(), head) for head in heads]
        yield np.column_stack([u - v, abs(u - v), u * v, (u * v).sum(1)]), scaled


def of_texts():
    grams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    counted = grams.fit(texts[:n_known]).transform(texts)
    yield counted, [LinearSVC(C=c) for c in (0.1, 0.3, 1)]
    for encoder in JOB.encoders:
        vectors = embedded(encoder, texts)
        yield vectors, [LogisticRegression(C=c, max_iter=300) for c in (1, 10, 100, 1000)]
        if JOB.order:
            spread = StandardScaler().fit(vectors[:n_known]).transform(vectors)
            both = sparse.hstack([counted, spread / np.sqrt(spread.shape[1])]).tocsr()
            yield both, [Ranks(alpha) for alpha in (0.5, 2, 8)]
        if JOB.columns:
            yield with_columns(vectors), [HistGradientBoostingClassifier(max_depth=3)]


def with_columns(vectors):
    """The columns, beside the text's out-of-fold probabilities."""
    head, known = LogisticRegression(C=30, max_iter=300), vectors[:n_known]
    held_out = cross_val_predict(head, known, labels, method="predict_proba")
    table = [np.vstack([held_out, head.fit(known, labels).predict_proba(vectors[n_known:])])]
    for name in JOB.columns:
        values = [row[name] for row in rows]
        if name in JOB.numbers:
            table.append([float(value or "nan") for value in values])
        else:
            table.append(np.unique(values, return_inverse=True)[1])
    return np.column_stack(table)


tried = []
for features, heads in of_pairs() if len(JOB.texts) == 2 else of_texts():
    for head in heads:
        found = head.fit(features[:n_train], labels[:n_train]).predict(features[n_train:n_known])
        tried.append((SCORES[JOB.metric](labels[n_train:], found), features, head))
_, features, head = max(tried, key=lambda trial: trial[0])
found = clone(head).fit(features[:n_known], labels).predict(features[n_known:])
write_answers(classes[number] for number in found)
