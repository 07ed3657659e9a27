"""A few minutes on a laptop, with no download: does a global encoder help a CNN?

    gele-ray sweep demo

The corpus is synthetic. Whether "Apple is soaring" is good news depends on a word at the other end
of the text, which no convolution window reaches. `cross` is a second domain with other wording.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import distant_cue
from gele_ray.models import Gele

cnn = Gele(encoder2="cnn", word_dim=32, filters=16, rnn_size=32, max_epochs=4)

study = Study(
    datasets=[distant_cue(rows=2000)],
    models={
        "CNN": cnn,
        "CNN-CNN-C": cnn.but(encoder1="cnn", mode="concat"),
        "CNN-CNN-S": cnn.but(encoder1="cnn", mode="same"),
        "RNN-CNN-C": cnn.but(encoder1="rnn", mode="concat"),
        "RNN-CNN-S": cnn.but(encoder1="rnn", mode="same"),
    },
    metric="accuracy",
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=6),
    seeds=5,
    baseline="CNN",
    factors={"Encoder1": "encoder1", "Mode": "mode"},
)
