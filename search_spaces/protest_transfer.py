"""ELMo against DistilBERT, trained on news from India and tested on news from China as well.

    gele-ray sweep protest_transfer --data DIR

The text is not public; the plan says how to obtain it. The grid and the space are those of
Büyüköz et al. (2020). A job for GPUs.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import LinearSvm, NaiveBayes, contextual_grid

grid = contextual_grid()
# Fine-tuned ELMo did not fit the authors' GPU at 256 tokens, so their fair comparison is at 150.
long = {name: model for name, model in grid.items() if "-ft" not in name or name == "DBERT-ft"}

study = Study(
    datasets=[benchmark("protest_news")],
    models={
        "MNB-256": NaiveBayes(max_length=256),
        "LSVM-256": LinearSvm(max_length=256),
        **{f"{name}-256": model.but(max_length=256) for name, model in long.items()},
        **{f"{name}-150": model.but(max_length=150) for name, model in grid.items()},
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
    seeds=5,
    baseline="MNB-256",
    factors={
        "Encoder": "family",
        "Fine-tuning": "fine_tune",
        "Head": "head",
        "Length": "max_length",
    },
)
