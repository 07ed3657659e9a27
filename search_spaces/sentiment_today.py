"""The second paper's models beside today's, from movie reviews to product reviews.

    gele-ray sweep sentiment_today

It is sized for a laptop: the models that take minutes an epoch get a few epochs and no search.
MNB, LSVM and DBERT are those of `sentiment_transfer`, so the two studies share their runs.
"""

from ray import tune

from gele_ray import Row, Search, Study
from gele_ray.data import benchmark
from gele_ray.models import Embeddings, FineTuned, LinearSvm, NaiveBayes, NgramSvm, Transformer

MINILM, E5 = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
AGAINST_LSVM = ["MNB", "DBERT", "DBERT-BiLSTM", "DBERT-ft", "NGRAM", "MiniLM", "E5", "E5-LoRA"]

study = Study(
    datasets=[benchmark("mr_cr")],
    models={
        "LSVM": LinearSvm(),
        "MNB": NaiveBayes(),
        "DBERT": Transformer(),
        "DBERT-BiLSTM": Row(Transformer(head="bilstm", max_epochs=2), space={}),
        "DBERT-ft": Row(Transformer(fine_tune=True, max_epochs=3), space={}),
        "NGRAM": NgramSvm(),
        "MiniLM": Embeddings(MINILM),
        "E5": Embeddings(E5),
        "E5-LoRA": Row(FineTuned(E5, lora=8, max_epochs=2), space={}),
    },
    metric="macro_f1",
    search=Search(
        {
            "lr": tune.choice([5e-5, 1e-3, 1e-1]),
            "lr_decay": tune.choice([0, 0.5]),
            "dropout": tune.choice([0, 0.25, 0.5]),
            "weight_decay": tune.choice([0, 0.01]),
            "relu": tune.choice([True, False]),
        },
        trials=20,
    ),
    seeds=3,
    comparisons=[
        *((name, "LSVM") for name in AGAINST_LSVM),
        ("DBERT-ft", "DBERT"),
        ("E5-LoRA", "E5"),
    ],
)
