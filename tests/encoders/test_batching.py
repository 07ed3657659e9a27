import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gele_ray.encoders.batching import CONVERTED, ON_A_CPU, Budget, batches, in_batches

LENGTHS = st.lists(st.integers(1, 600), min_size=1, max_size=70).map(np.array)


@pytest.mark.parametrize("budget", [*ON_A_CPU.values(), CONVERTED])
@given(LENGTHS)
def test_the_batches_hold_every_text_once_within_the_limit(budget, lengths):
    found = batches(lengths, budget)
    assert sorted(np.concatenate(found)) == list(range(len(lengths)))
    assert all(len(own) * lengths[own].max() <= budget.tokens for own in found)


@given(LENGTHS)
def test_results_come_back_in_the_texts_own_order(lengths):
    (found,) = in_batches(lambda batch: ([batch[:, None]], None), lengths, CONVERTED)
    assert found[:, 0].tolist() == list(range(len(lengths)))


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(Budget(20), [[3], [1, 0], [2]]), (Budget(20, pass_tokens=2), [[3], [1], [0, 2]])],
)
def test_the_cut_stays_as_it_is_since_it_decides_dropout_masks(budget, expected):
    assert [own.tolist() for own in batches(np.array([2, 9, 2, 30]), budget)] == expected
