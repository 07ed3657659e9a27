"""About a minute on a laptop, with no download: does a global encoder help a CNN to learn sooner?

    gele-ray sweep demo

The corpus is synthetic. Whether "Apple is soaring" is good news depends on a word at the other end
of the text, which no convolution window reaches. `cross` is a second domain with other wording.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import distant_cue
from gele_ray.models import Gele

cnn = Gele(encoder2="cnn", word_dim=32, filters=16, rnn_size=32, max_epochs=2, weight_decay=0.001)

study = Study(
    datasets=[distant_cue(rows=2200)],
    models={
        "CNN": cnn,
        "RNN-CNN-C": cnn.but(encoder1="rnn", mode="concat"),
        "RNN-CNN-S": cnn.but(encoder1="rnn", mode="same"),
    },
    metric="accuracy",
    # A verdict takes three searches. Asked for at once, they need only one start of the workers.
    search=Search(
        {"lr": tune.loguniform(0.3, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=3, repeats=3
    ),
    seeds=3,
    baseline="CNN",
    factors={"Encoder1": "encoder1", "Mode": "mode"},
)
