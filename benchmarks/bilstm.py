"""The BiLSTM head's two layers, forward and backward, against `nn.LSTM` on the same packed texts.

python -m benchmarks.bilstm
"""

import time

import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

from benchmarks.matmul import MatmulFlops, matmul_rate
from gele_ray.common.hardware import Hardware
from gele_ray.encoders.devices import claim_device
from gele_ray.models.contextual.heads import run_bilstm

TEXTS, STEPS = 32, 4


def main():
    claim_device(Hardware())
    torch.manual_seed(0)
    layers = [nn.LSTM(width, 512, bidirectional=True) for width in (768, 1024)]
    ways = [lambda lstm, packed: lstm(packed)[0], run_bilstm]
    lengths = torch.randint(8, 45, [TEXTS])  # as in the movie reviews
    batch = pack_sequence([torch.randn(n, 768) for n in lengths], enforce_sorted=False)

    def seconds(way):
        began, packed = time.perf_counter(), batch
        for lstm in layers:
            packed = way(lstm, packed)
        packed.data.sum().backward()
        return time.perf_counter() - began

    with MatmulFlops() as counted:
        seconds(run_bilstm)
    slow, fast = torch.tensor([list(map(seconds, ways)) for _ in range(STEPS + 1)])[1:].mean(dim=0)
    print(
        f"plain {TEXTS / slow:.1f}, ours {TEXTS / fast:.1f} texts/s: {slow / fast:.1f}x, "
        f"{counted.flops / fast / matmul_rate():.0%} of the matmul rate"
    )


if __name__ == "__main__":
    main()
