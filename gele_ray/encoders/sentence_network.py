"""A sentence encoder on PyTorch, as sentence-transformers loads and runs it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from sentence_transformers.util import batch_to_device
from torch import Tensor, nn

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.common.loaded import loaded_once
from gele_ray.encoders.batching import Rows, batches, budget_for, in_batches, lengths_of
from gele_ray.encoders.config import PROBE_TEXT, Architecture
from gele_ray.encoders.devices import HeldEncoder, claim_device, keep_frozen_encoder
from gele_ray.encoders.files import MODULES
from gele_ray.encoders.products import speed_up_linear_layers
from gele_ray.encoders.tokens import start_of
from gele_ray.encoders.transformer import LOCAL, MODEL_OPTIONS, loading
from gele_ray.features.pretrained import Pinned


@dataclass(frozen=True)
class SentenceNetwork:
    """Encodes texts on the device that the library's `network` is on."""

    network: Any
    prefix: str
    max_length: int | None

    def encode(self, texts: list[str]) -> NDArray[np.float32]:
        """Returns the texts' vectors, (texts, width)."""
        (texts, lengths), device = self._prepared(texts), self.network.device
        options = {"prompt": self.prefix, "device": str(device), "show_progress_bar": False}

        def encoded(batch: Rows) -> Any:
            return self.network.encode([texts[i] for i in batch], batch_size=len(batch), **options)

        return in_batches(encoded, lengths, budget_for("sentences", device.type))

    def encode_for_training(self, texts: list[str]) -> tuple[Rows, Tensor]:
        """Returns the texts' places in order of length, and in that order their vectors."""
        (texts, lengths), device = self._prepared(texts), self.network.device
        groups, parts = batches(lengths, budget_for("fine-tuning", device.type)), []
        self.network.train()
        for batch in groups:
            inputs = self.network.preprocess([texts[i] for i in batch], prompt=self.prefix)
            parts.append(self.network(batch_to_device(inputs, device))["sentence_embedding"])
        return np.concatenate(groups), torch.cat(parts)

    def _prepared(self, texts: list[str]) -> tuple[list[str], NDArray[np.int64]]:
        """Sets the length limit. Returns the texts as the network can take them, and the tokens
        that it reads of each; 1 where nothing is padded."""
        empty, transformers = "", transformers_in(self.network)
        for module in transformers:
            module.max_seq_length = self.max_length
            # A decoder's tokenizer makes no token of an empty text, and there is no mean of none.
            if not module.tokenizer(self.prefix)["input_ids"]:
                empty = module.tokenizer.pad_token
        if self.max_length:
            texts = [start_of(text, self.max_length) for text in texts]
        texts = [text or empty for text in texts]
        if not transformers:
            return texts, np.ones(len(texts), dtype=np.int64)
        limit = {"truncation": True, "max_length": transformers[0].max_seq_length}
        ids = transformers[0].tokenizer([self.prefix + text for text in texts], **limit)
        return texts, lengths_of(ids["input_ids"]).clip(min=1)


@dataclass(frozen=True)
class TorchEngine(SentenceNetwork):
    """A frozen network, which moves to the hardware's device when it is used."""

    hardware: Hardware

    def encode(self, texts: list[str]) -> NDArray[np.float32]:
        keep_frozen_encoder(self.network, claim_device(self.hardware))
        return super().encode(texts)

    def held(self) -> object:
        return self, HeldEncoder(self.network)


class SentenceGraph(nn.Module):
    """The network as ONNX can hold it: from token ids to vectors, or through a `head` to logits."""

    def __init__(self, network: Any, head: nn.Module | None = None) -> None:
        super().__init__()
        self.network, self.head = network, head or nn.Identity()

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        found = self.network({"input_ids": input_ids, "attention_mask": attention_mask})
        output: Tensor = self.head(found["sentence_embedding"])
        return output


class LinearHead(nn.Linear):
    """Centres vectors, and multiplies them by `coefficients`, (width, classes)."""

    def __init__(
        self, centre: NDArray[Any], coefficients: NDArray[Any], intercepts: NDArray[Any]
    ) -> None:
        super().__init__(*coefficients.shape)
        self.centre = nn.Buffer(torch.tensor(centre))
        self.weight.data = torch.tensor(coefficients.T).contiguous()
        self.bias.data = torch.tensor(intercepts)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input - self.centre)


def ask_the_library(pinned: Pinned) -> dict[str, Any]:
    """Returns the fields of `EncoderFacts`, as JSON values."""
    # On the meta device a transformer takes no memory, of which the driver may have little.
    network, architecture, max_length = _load(pinned.folder, device_map="meta"), None, None
    if transformers := transformers_in(network):
        config = transformers[0].config.get_text_config().to_dict()
        architecture = asdict(Architecture.of_config(config, pinned.origin))
        max_length = transformers[0].max_seq_length
    return {
        "width": network.get_embedding_dimension(),
        "architecture": architecture,
        "max_length": max_length,
        "prompts": network.prompts,
        "default_prompt_name": network.default_prompt_name,
    }


@loaded_once
def load_encoder(folder: Path) -> Any:
    """Returns the encoder that all of this process shares. Nothing may train it."""
    return new_encoder(folder)


def new_encoder(folder: Path) -> Any:
    # The library fills in missing weights at random, and then two loads give other vectors.
    first = _usable(folder, seed=1).encode(PROBE_TEXT, show_progress_bar=False)
    encoder = _usable(folder, seed=2)
    if not np.allclose(first, encoder.encode(PROBE_TEXT, show_progress_bar=False), atol=1e-5):
        raise InputError("The encoder's weights do not fit its config.json: arrays are missing.")
    speed_up_linear_layers(encoder)
    return encoder


def transformers_in(encoder: Any) -> list[Any]:
    """Its modules that are transformers: none in static embeddings, and several under a router."""
    return [module for module in encoder.modules() if isinstance(module, Transformer)]


def _usable(folder: Path, seed: int) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        encoder = _load(folder)
    if not (folder / MODULES).exists():  # the library would take a decoder's last token
        encoder[1] = Pooling(encoder[0].get_embedding_dimension(), "mean")
        encoder.tokenizer.padding_side = "right"  # so that positions do not depend on the batch
    for module in transformers_in(encoder):
        if module.tokenizer.pad_token is None:
            module.tokenizer.pad_token = module.tokenizer.eos_token
    return encoder


def _load(folder: Path, device_map: str | None = None) -> Any:
    with loading():
        return SentenceTransformer(
            str(folder),
            device=None if device_map else "cpu",
            model_kwargs={**MODEL_OPTIONS, "device_map": device_map},
            **LOCAL,
        )
