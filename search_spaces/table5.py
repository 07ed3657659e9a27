"""GELE's Table 5: the effect of Encoder1 and of the mode, for both kinds of Encoder2.

    gele-ray sweep table5

At full scale this is a job for GPUs; add --dry-run to see the cost.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import gele_grid

study = Study(
    datasets=[benchmark("yelp_polarity"), benchmark("yelp_full"), benchmark("yahoo_answers")],
    models=gele_grid(),
    metric="accuracy",
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=12),
    seeds=5,
    baseline="CNN",
    factors={"Encoder1": "encoder1", "Encoder2": "encoder2", "Mode": "mode"},
)
