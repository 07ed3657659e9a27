import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence

from gele_ray.models.contextual.heads import run_bilstm


@settings(max_examples=30)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_states_and_gradients_are_those_of_torchs_lstm(lengths):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(5, 4, bidirectional=True).double()
    texts = [torch.randn(n, 5, dtype=torch.float64, requires_grad=True) for n in lengths]
    grad, found = torch.randn(sum(lengths), 8, dtype=torch.float64), []
    for run in (lambda packed: run_bilstm(lstm, packed), lambda packed: lstm(packed)[0]):
        states = run(pack_sequence(texts, enforce_sorted=False)).data
        found.append([states, *torch.autograd.grad(states, [*texts, *lstm.parameters()], grad)])
    torch.testing.assert_close(*found, rtol=1e-9, atol=1e-12)
