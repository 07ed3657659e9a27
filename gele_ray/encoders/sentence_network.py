"""A sentence encoder on PyTorch, as sentence-transformers loads and runs it."""

from collections.abc import Collection, Mapping, Sequence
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
from gele_ray.encoders.batching import Encoded, Rows, batches, budget_for, in_batches, lengths_of
from gele_ray.encoders.config import PROBE_TEXT, Architecture
from gele_ray.encoders.devices import HeldEncoder, claim_device, keep_frozen_encoder, tensor_cores
from gele_ray.encoders.files import MODULES
from gele_ray.encoders.outputs import VECTOR, Output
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

    @torch.no_grad()
    def encode(self, texts: list[str], outputs: Collection[Output]) -> dict[Output, Encoded]:
        texts, lengths = self._prepared(texts)
        self.network.eval()

        def encoded(batch: Rows) -> tuple[list[NDArray[Any]], NDArray[Any] | None]:
            found, mask = self._pass([texts[i] for i in batch])
            parts = [output.of(found, mask, torch).cpu().numpy() for output in outputs]
            return parts, None if mask is None else mask.cpu().numpy()

        with tensor_cores():
            found = in_batches(encoded, lengths, budget_for("sentences", self.network.device.type))
        return dict(zip(outputs, found, strict=True))

    def encode_for_training(self, texts: list[str]) -> tuple[Rows, Tensor]:
        """Returns the texts' places in order of length, and in that order their vectors."""
        texts, lengths = self._prepared(texts)
        groups = batches(lengths, budget_for("fine-tuning", self.network.device.type))
        self.network.train()
        parts = [self._pass([texts[i] for i in batch])[0][0] for batch in groups]
        return np.concatenate(groups), torch.cat(parts)

    def _pass(self, texts: list[str]) -> tuple[list[Tensor], Tensor | None]:
        """Returns what `vectors_and_states` does, and the mask, which static embeddings lack."""
        inputs = self.network.preprocess(texts, prompt=self.prefix)
        inputs = batch_to_device(inputs, self.network.device)
        return vectors_and_states(self.network, inputs), inputs.get("attention_mask")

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

    def encode(self, texts: list[str], outputs: Collection[Output]) -> dict[Output, Encoded]:
        keep_frozen_encoder(self.network, claim_device(self.hardware))
        return super().encode(texts, outputs)

    def held(self) -> object:
        return self, HeldEncoder(self.network)


def vectors_and_states(network: Any, inputs: dict[str, Any]) -> list[Tensor]:
    """Returns the vectors, (B, width), then the states before the first layer and after each."""
    found = network(inputs)
    vectors = found["sentence_embedding"][:, : network.truncate_dim]
    return [vectors, *found.get("all_layer_embeddings", ())]


class LayersGraph(nn.Module):
    """The network as the engine converts it. It is given its tokens' word vectors, (B, T, W)."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.table = transformers_in(network)[0].auto_model.get_input_embeddings()

    @torch.no_grad()
    def word_vectors(self) -> NDArray[np.float32]:
        """(vocabulary, W). Only a table that changes its rows, as Gemma's does, is copied."""
        rows, is_plain = self.table.weight, type(self.table) is nn.Embedding
        return np.asarray((rows if is_plain else self.table(torch.arange(len(rows)))).detach())

    def forward(self, input_ids: Tensor, attention_mask: Tensor, words: Tensor) -> list[Tensor]:
        with self.table.register_forward_hook(lambda *_: words):
            inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
            return vectors_and_states(self.network, inputs)


class SentenceClassifier(nn.Module):
    """From token ids to logits: the `head` reads some outputs of the network, side by side."""

    def __init__(
        self, network: Any, head: nn.Module, outputs: Sequence[Output] = (VECTOR,)
    ) -> None:
        super().__init__()
        self.network, self.head, self.outputs = network, head, outputs

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        found = vectors_and_states(self.network, inputs)
        parts = [output.of(found, attention_mask, torch) for output in self.outputs]
        logits: Tensor = self.head(torch.cat(parts, dim=1))
        return logits


class LinearHead(nn.Linear):
    """A fitted head in torch. Its `arrays` standardise the inputs, and hold the `coefficients`,
    (inputs, classes). With `centres`, the inputs' RBF kernel values are further inputs."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], gamma: float = 0) -> None:
        super().__init__(*arrays["coefficients"].shape)
        self.centre = nn.Buffer(torch.tensor(arrays["centre"]))
        self.scale = nn.Buffer(torch.tensor(arrays["scale"]))
        self.centres = nn.Buffer(torch.tensor(arrays["centres"])) if "centres" in arrays else None
        self.weight.data = torch.tensor(arrays["coefficients"].T).contiguous()
        self.bias.data, self.gamma = torch.tensor(arrays["intercepts"]), gamma

    def forward(self, input: Tensor) -> Tensor:
        inputs = (input - self.centre) / self.scale
        if self.centres is not None:
            squares = inputs.square().sum(1, keepdim=True) + self.centres.square().sum(1)
            kernel = (self.gamma * (2 * inputs @ self.centres.T - squares)).exp()
            inputs = torch.cat([inputs, kernel], dim=1)
        return super().forward(inputs)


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
        module.auto_model.config.output_hidden_states = True
        if module.tokenizer.pad_token is None:
            module.tokenizer.pad_token = module.tokenizer.eos_token
    return encoder.eval()


def _load(folder: Path, device_map: str | None = None) -> Any:
    with loading():
        return SentenceTransformer(
            str(folder),
            device=None if device_map else "cpu",
            model_kwargs={**MODEL_OPTIONS, "device_map": device_map},
            **LOCAL,
        )
