from itertools import product

import numpy as np
import pytest
from ray import tune

from gele_ray import InputError, Search, Study
from gele_ray.common.errors import CacheError
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import text_keys
from gele_ray.data import distant_cue
from gele_ray.features.cache import FeatureCache, compute_shard, open_features, save_shard
from gele_ray.models import Transformer
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from tests.custom_models import FAMILIES, every_family
from tests.support import Spaces, sweep_here


def test_a_text_that_the_cache_lacks_never_gets_another_ones_features():
    texts = [f"text {i}" for i in range(20)]
    save_shard(Spaces(), text_keys(texts), compute_shard(Spaces(), texts, Hardware()))
    found = open_features(FeatureCache(Spaces()).write_index(text_keys(texts[::-1]))[0])
    assert found.values("tokens", np.arange(20)) == [text.split() for text in texts[::-1]]
    for stranger in (f"other {i}" for i in range(40)):
        with pytest.raises(CacheError):
            FeatureCache(Spaces()).write_index(text_keys([texts[0], stranger]))


def search_over(bert, **space):
    model = Transformer(encoder=bert, fine_tune=True, hidden_size=4, max_epochs=1)
    return Study(datasets=[distant_cue(32)], models={"m": model}, search=Search(space), seeds=1)


def test_a_search_prepares_the_features_of_every_combination(tmp_path, tiny_bert):
    space = {"fine_tune": [True, False], "head": ["ffnn", "bilstm"], "layers": [1, 2]}
    study = search_over(tiny_bert, **{name: tune.choice(own) for name, own in space.items()})
    outcome = sweep_here(study, tmp_path)
    assert outcome.results.runs["status"].to_list() == ["done"] * 9
    spec = outcome.schedule.cells[0].spec
    points = (dict(zip(space, point, strict=True)) for point in product(*space.values()))
    assert spec.featurizers() == {spec.with_params(point).featurizer() for point in points}


def test_a_wide_range_is_refused_only_where_it_can_change_the_features(tmp_path, tiny_bert):
    def featurizers(**space):
        study = search_over(tiny_bert, max_length=tune.randint(10, 100), **space)
        return Schedule(study, "study", Options(out=str(tmp_path))).cells[0].spec.featurizers()

    assert len(featurizers()) == 1
    with pytest.raises(InputError, match="over 16 times"):
        featurizers(fine_tune=tune.choice([True, False]))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_featurizer_reads_only_the_settings_that_its_family_declares(tiny_bert, tiny_elmo, name):
    model = every_family(tiny_bert, tiny_elmo)[name].located(None).resolved({})
    read = set()

    class Watched(type(model)):
        def __getattribute__(self, attribute):
            read.add(attribute)
            return super().__getattribute__(attribute)

    object.__setattr__(model, "__class__", Watched)
    model.featurizer()
    assert set(read) & model.settings().keys() <= set(model.feature_settings)
