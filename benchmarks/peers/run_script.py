"""A practitioner's script: n-grams under an SVM, and each encoder under logistic regression. The
best on validation is trained again with the validation rows."""

from files import ENCODERS, METRIC, prompt_of, texts_and_labels, write_answers
from sentence_transformers import SentenceTransformer
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

texts, labels = texts_and_labels("train", "validation")
tested, cut = texts_and_labels("test")[0], len(texts_and_labels("train")[0])
score = get_scorer("f1_macro" if METRIC == "macro_f1" else METRIC)

grams = make_union(
    TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
    TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
).fit(texts)
candidates = [(grams.transform, [LinearSVC(C=c) for c in (0.1, 0.3, 1)])]
for name in ENCODERS:
    encoder = SentenceTransformer(name, device="cpu")

    def encode(given, encoder=encoder, name=name):
        return encoder.encode(given, prompt=prompt_of(name), normalize_embeddings=True)

    heads = [LogisticRegression(C=c, max_iter=300) for c in (1, 10, 100, 1000)]
    candidates.append((encode, heads))

tried = []
for featurize, heads in candidates:
    features = featurize(texts)
    for head in heads:
        head.fit(features[:cut], labels[:cut])
        tried.append((score(head, features[cut:], labels[cut:]), featurize, features, head))
_, featurize, features, head = max(tried, key=lambda trial: trial[0])
write_answers(clone(head).fit(features, labels).predict(featurize(tested)))
