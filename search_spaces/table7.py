"""GELE's Table 7: GloVe vectors in place of random ones, beside two fine-tuned language models.

    gele-ray sweep table7

At full scale this is a job for GPUs; add --dry-run to see the cost. Models with random vectors
reuse the runs of table4. The paper gives no recipe for BERT and ERNIE, so theirs is our choice.
"""

from ray import tune

from gele_ray import Row, Search, Study
from gele_ray.data import benchmark
from gele_ray.models import Transformer, gele_grid

same = {name: model for name, model in gele_grid().items() if not name.endswith("-A")}
glove = {f"{name}-GloVe": model.but(vectors="glove.840B.300d") for name, model in same.items()}

tuned = Transformer(fine_tune=True, layers=1, lr=3e-5, dropout=0.1, max_epochs=3)
space = {"lr": tune.loguniform(1e-5, 1e-4), "dropout": tune.uniform(0, 0.5)}

study = Study(
    datasets=[benchmark("yelp_full"), benchmark("ag_news"), benchmark("yahoo_answers")],
    models={
        **same,
        **glove,
        "BERT": Row(tuned.but(encoder="google-bert/bert-base-uncased"), space),
        "ERNIE": Row(tuned.but(encoder="nghuyong/ernie-2.0-base-en"), space),
    },
    metric="accuracy",
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=12),
    seeds=5,
    baseline="CNN",
    factors={"Encoder1": "encoder1", "Encoder2": "encoder2", "Vectors": "vectors"},
)
