"""Estimates training time from floating-point operations, assuming that no run stops early."""

from gele_ray.models.contract import FittedPerClass, Model
from gele_ray.schedule.cost.resources import Share
from gele_ray.training.job import Job

CORE_FLOPS = 3e10  # what the GELE models reach on one laptop core
GPU_FLOPS = 2e12  # a guess for a whole GPU: not measured
ENCODER_FACTOR = 0.5  # of the counted time: a transformer's large products run faster
# Time that is not arithmetic, counted as the arithmetic that would take as long.
RUN_FLOPS = 0.3 * CORE_FLOPS
STEP_FLOPS = 0.008 * CORE_FLOPS
OUTPUT_FLOPS = 4e3  # of a network's last layer, for one text and class
QUICK_RUN_FLOPS = 5 * CORE_FLOPS  # shorter runs go first, so that a baseline shows early
RAY_SECONDS, POOL_SECONDS, PROCESS_SECONDS, RUN_SECONDS = 10, 14, 2, 0.1  # to start each


def text_flops(model: Model, words: float, classes: int) -> float:
    """Of training once on one text. A model's own figure allows for a few classes."""
    each_class = model.class_flops(words) if isinstance(model, FittedPerClass) else OUTPUT_FLOPS
    return max(model.flops(words), classes * each_class)


def training_flops(model: Model, rows: int, words: float, classes: int) -> float:
    schedule = model.schedule()
    per_text = text_flops(model, words, classes) + STEP_FLOPS / (schedule.batch_size or rows)
    return RUN_FLOPS + per_text * rows * schedule.max_epochs


def seconds(flops: float, share: Share, workers: int = 1) -> float:
    return flops / (workers * (share.gpus * GPU_FLOPS or share.cpus * CORE_FLOPS))


def run_flops(job: Job) -> float:
    train = job.splits["train"]
    return training_flops(
        job.model, job.rows.count(job.splits), train.mean_words, len(train.labels)
    )
