"""Where each job's features lie, once the cache is filled."""

from gele_ray.features.cache import FeatureCache
from gele_ray.features.featurizer import Featurizer
from gele_ray.training.job import Job


class FeatureFiles:
    def __init__(self) -> None:
        self.caches: dict[Featurizer, FeatureCache] = {}
        self.files: dict[tuple[Featurizer, str], list[str]] = {}

    def of(self, job: Job) -> dict[str, list[str]]:
        featurizer = job.model.text_featurizer()
        if featurizer not in self.caches:
            self.caches[featurizer] = FeatureCache(featurizer)
        for split in job.texts.values():
            if (featurizer, split.fingerprint) not in self.files:
                found = self.caches[featurizer].write_index(split.text_keys())
                self.files[featurizer, split.fingerprint] = found
        return {name: self.files[featurizer, s.fingerprint] for name, s in job.texts.items()}
