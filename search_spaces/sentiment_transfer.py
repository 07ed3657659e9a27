"""ELMo against DistilBERT, trained on movie reviews and tested on product reviews as well.

    gele-ray sweep sentiment_transfer --models MNB,LSVM,DBERT    # minutes on a laptop
    gele-ray sweep sentiment_transfer                            # a job for GPUs

The grid and the space are those of Büyüköz et al. (2020), who do not give their number of trials.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import LinearSvm, NaiveBayes, contextual_grid

study = Study(
    datasets=[benchmark("mr_cr")],
    models={"MNB": NaiveBayes(), "LSVM": LinearSvm(), **contextual_grid()},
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
    seeds=5,
    baseline="LSVM",
    factors={"Encoder": "family", "Fine-tuning": "fine_tune", "Head": "head"},
)
