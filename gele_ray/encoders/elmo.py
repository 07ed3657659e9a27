"""ELMo (Peters et al. 2018), on the official weights in their own layout.

Shapes: U distinct tokens, P projection, H cell size.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from gele_ray.encoders.devices import upload
from gele_ray.encoders.elmo_files import cell_name, checked_options
from gele_ray.encoders.state_network import Encoder
from gele_ray.features.tokenizers import SpacyWords

TEXT_START, TEXT_END = "<S>", "</S>"
_MARKS = {TEXT_START: [256], TEXT_END: [257]}
_WORD_START, _WORD_END, _FILLER = 258, 259, 260

State = dict[str, tuple[Tensor, Tensor]]  # an LSTM's name -> its output (B, P) and cell (B, H)


class ElmoEncoder(Encoder):
    """Gives every layer, L = 1 + LSTM layers, each W = 2P wide: forward half, then backward."""

    def __init__(self, folder: Path, max_length: int) -> None:
        super().__init__()
        self.options, self.max_length = checked_options(folder), max_length
        import h5py  # which `checked_options` has found

        with h5py.File(folder / "weights.hdf5") as file:
            arrays = {name: file[name][...].astype(np.float32) for name in self.options.shapes()}
        self.weights = nn.ParameterDict({k: torch.from_numpy(v) for k, v in arrays.items()})

    def tokenize(self, texts: list[str]) -> list[list[Any]]:
        return [words[: self.max_length] or [""] for words in SpacyWords().split(texts)]

    def forward(self, texts: list[list[str]], state: State | None = None) -> Tensor:
        """Every text starts from a zero state, so its vectors do not depend on its batch.

        The original code carries each row's state into the next batch. To do the same, pass one
        dict as `state` to every call; it is updated in place.
        """
        slots = {TEXT_START: 0, TEXT_END: 1}
        lengths = torch.tensor([len(text) + 2 for text in texts])
        rows = [
            torch.tensor([0, *(slots.setdefault(word, len(slots)) for word in text), 1])
            for text in texts
        ]
        vectors = self._maybe_checkpointed(self.token_vectors, list(slots))  # (U, P)
        device = vectors.device
        inputs = F.embedding(upload(pad_sequence(rows, batch_first=True), device), vectors)

        steps, ends = torch.arange(inputs.shape[1], device=device), upload(lengths, device)[:, None]
        running = steps < ends  # (B, T + 2)
        # The backward LSTM starts at each text's own end; the padding stays where it is.
        mirror = torch.where(running, ends - 1 - steps, steps)[:, :, None].expand_as(inputs)
        forward = self._stack(0, inputs, running, state)
        backward = self._stack(1, inputs.gather(1, mirror), running, state)
        layers = [torch.cat([inputs, inputs], dim=2)]
        for ahead, behind in zip(forward, backward, strict=True):
            layers.append(torch.cat([ahead, behind.gather(1, mirror)], dim=2))
        return torch.stack(layers, dim=2)[:, 1:-1] * running[:, 2:, None, None]

    def token_vectors(self, tokens: list[str]) -> Tensor:
        """The character CNN, highways and projection: (U, P)."""
        w, size = self.weights, self.options.token_characters
        characters = np.full((len(tokens), size), _FILLER)
        for row, token in zip(characters, tokens, strict=True):
            spelling = _MARKS.get(token) or token.encode(errors="ignore")[: size - 2]
            row[: len(spelling) + 2] = [_WORD_START, *spelling, _WORD_END]
        table = w["char_embed"]
        embedded = F.embedding(upload(characters, table.device), table).mT
        maxima = [
            F.conv1d(embedded, w[f"CNN/W_cnn_{i}"][0].permute(2, 1, 0), w[f"CNN/b_cnn_{i}"]).amax(2)
            for i in range(len(self.options.filters))
        ]
        x: Tensor = getattr(torch, self.options.activation)(torch.cat(maxima, dim=1))

        def affine(group: str, part: str, values: Tensor) -> Tensor:
            return torch.addmm(w[f"{group}/b_{part}"], values, w[f"{group}/W_{part}"])

        for k in range(self.options.highways):
            # The gate named "carry" weights the transformed branch.
            gate = affine(f"CNN_high_{k}", "carry", x).sigmoid()
            x = torch.lerp(x, affine(f"CNN_high_{k}", "transform", x).relu(), gate)
        return affine("CNN_proj", "proj", x)

    def _stack(
        self, direction: int, x: Tensor, running: Tensor, state: State | None
    ) -> list[Tensor]:
        outputs = []
        for layer in range(self.options.layers):
            name = cell_name(direction, layer)
            start = (state or {}).get(name)
            output, last = self._maybe_checkpointed(self._lstm, name, x, running, start)
            if state is not None:
                state[name] = last
            x = output + x if layer and self.options.skip else output
            outputs.append(x)
        return outputs

    def _lstm(
        self, name: str, inputs: Tensor, running: Tensor, start: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Written out because `nn.LSTM` cannot clip its cell and projection."""
        options, w = self.options, self.weights
        for_input, for_output = w[f"{name}/W_0"].chunk(2)
        output, cell = start or (
            inputs.new_zeros(len(inputs), options.projection),
            inputs.new_zeros(len(inputs), options.cell_size),
        )
        outputs = []
        projected = inputs @ for_input + w[f"{name}/B"]  # (B, T + 2, 4H)
        for step, active in zip(projected.unbind(1), running[:, :, None].unbind(1), strict=True):
            # TensorFlow's order, with a forget bias of 1 that the file does not hold.
            enter, candidate, forget, leave = torch.addmm(step, output, for_output).chunk(4, dim=1)
            kept = (forget + 1).sigmoid() * cell + enter.sigmoid() * candidate.tanh()
            kept = _clip(kept, options.cell_clip)
            shown = (leave.sigmoid() * kept.tanh()) @ w[f"{name}/W_P_0"]
            cell = torch.where(active, kept, cell)
            output = torch.where(active, _clip(shown, options.projection_clip), output)
            outputs.append(output)
        return torch.stack(outputs, dim=1), (output, cell)

    def _maybe_checkpointed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.checkpointing and torch.is_grad_enabled():
            return checkpoint(function, *arguments, use_reentrant=False)
        return function(*arguments)


def _clip(values: Tensor, limit: float | None) -> Tensor:
    return values.clamp(-limit, limit) if limit else values
