"""GELE against the vanilla CNN and Concat on AG's News, each trained until it stops gaining.

The settings are the paper's, untuned, so that two CPU cores can afford it on a part of the data.
"""

from gele_ray import Study
from gele_ray.data import benchmark
from gele_ray.models import Gele

cnn = Gele(max_epochs=30, patience=3)
others = {
    "CNN-CNN-C": cnn.but(encoder1="cnn", mode="concat"),
    "CNN-CNN-S": cnn.but(encoder1="cnn", mode="same"),
    "RNN-CNN-C": cnn.but(encoder1="rnn", mode="concat"),
    "RNN-CNN-S": cnn.but(encoder1="rnn", mode="same"),
    "RNN-CNN-A": cnn.but(encoder1="rnn", mode="attend"),
}

study = Study(
    datasets=[benchmark("ag_news")],
    models={"CNN": cnn, **others},
    metric="accuracy",
    seeds=5,
    comparisons=[
        *((name, "CNN") for name in others),
        ("CNN-CNN-S", "CNN-CNN-C"),
        ("RNN-CNN-S", "RNN-CNN-C"),
        ("RNN-CNN-A", "RNN-CNN-C"),
    ],
)
