"""GELE's Table 4: every combination on all eight datasets.

    gele-ray sweep table4

At full scale this is a job for GPUs; add --dry-run to see the cost. Cells that table5 has
trained are reused.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import gele_grid

DATASETS = [
    "yelp_polarity",
    "yelp_full",
    "amazon_polarity",
    "amazon_full",
    "ag_news",
    "sogou_news",
    "yahoo_answers",
    "dbpedia",
]

study = Study(
    datasets=[benchmark(name) for name in DATASETS],
    models=gele_grid(),
    metric="accuracy",
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=12),
    seeds=5,
    baseline="CNN",
    factors={"Encoder1": "encoder1", "Encoder2": "encoder2", "Mode": "mode"},
)
