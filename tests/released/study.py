"""The study that the stored folders beside this file come from."""

from ray import tune

from gele_ray import Row, Search, Study
from gele_ray.data import distant_cue
from gele_ray.models import Gele, LinearSvm

small = Gele(encoder1="rnn", word_dim=4, filters=2, rnn_size=3, vocabulary=60, max_epochs=2)

study = Study(
    datasets=[distant_cue(48)],
    models={"LSVM": Row(LinearSvm(), space={}), "RNN-CNN-S": small},
    search=Search({"lr": tune.loguniform(0.1, 1.5)}, trials=2),
    seeds=3,
)
