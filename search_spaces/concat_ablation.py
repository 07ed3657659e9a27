"""GELE's Figure 2: is the gain from a second encoder, or from letting it guide the first?

    gele-ray sweep concat_ablation

At full scale this is a job for GPUs; add --dry-run to see the cost.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import Gele

cnn = Gele(encoder2="cnn")

study = Study(
    datasets=[benchmark("yelp_full"), benchmark("yahoo_answers")],
    models={
        "CNN": cnn,
        "CNN-CNN-C": cnn.but(encoder1="cnn", mode="concat"),
        "CNN-CNN-S": cnn.but(encoder1="cnn", mode="same"),
        "RNN-CNN-C": cnn.but(encoder1="rnn", mode="concat"),
        "RNN-CNN-S": cnn.but(encoder1="rnn", mode="same"),
    },
    metric="accuracy",
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=12),
    seeds=5,
    baseline="CNN",
    comparisons=[
        ("CNN-CNN-C", "CNN"),
        ("CNN-CNN-S", "CNN"),
        ("RNN-CNN-C", "CNN"),
        ("RNN-CNN-S", "CNN"),
        ("CNN-CNN-S", "CNN-CNN-C"),
        ("RNN-CNN-S", "RNN-CNN-C"),
    ],
    factors={"Encoder1": "encoder1", "Mode": "mode"},
)
