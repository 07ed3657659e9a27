"""GELE's Figure 3: does a global encoder make the window's size matter less?

    gele-ray sweep window_size

At full scale this is a job for GPUs; add --dry-run to see the cost. The paper's text does not
give the figure's sizes, so these are our choice.
"""

from ray import tune

from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import Gele

models = {}
for encoder1 in (None, "attention"):
    for width in (1, 3, 5, 7, 11, 15):
        cnn = Gele(encoder2="cnn", widths=(width,)).but(encoder1=encoder1)
        models[f"{cnn.name}-{width}"] = cnn
    for window in (3, 5, 10, 15, 20, 30):
        drnn = Gele(encoder2="drnn", window=window).but(encoder1=encoder1)
        models[f"{drnn.name}-{window}"] = drnn

study = Study(
    datasets=[benchmark("yelp_full")],
    models=models,
    metric="accuracy",
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=12),
    seeds=5,
    comparisons=[(f"Attention-{n.replace('-', '-S-')}", n) for n in models if "-S-" not in n],
)
