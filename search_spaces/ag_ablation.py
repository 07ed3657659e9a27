"""Does the global encoder beat the vanilla CNN, and plain concatenation? On AG's News alone."""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import Gele

cnn, on_cnn, on_rnn = Gele(), Gele(encoder1="cnn"), Gele(encoder1="rnn")
others = {
    "CNN-CNN-C": on_cnn.but(mode="concat"),
    "CNN-CNN-S": on_cnn.but(mode="same"),
    "RNN-CNN-C": on_rnn.but(mode="concat"),
    "RNN-CNN-S": on_rnn.but(mode="same"),
    "RNN-CNN-A": on_rnn.but(mode="attend"),
}

study = Study(
    datasets=[benchmark("ag_news")],
    models={"CNN": cnn, **others},
    metric="accuracy",
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=12),
    seeds=3,
    comparisons=[
        *((name, "CNN") for name in others),
        ("CNN-CNN-S", "CNN-CNN-C"),
        ("RNN-CNN-S", "RNN-CNN-C"),
        ("RNN-CNN-A", "RNN-CNN-C"),
    ],
)
