"""A transformer under its own classification head: the network, what of it trains, and its pass."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from gele_ray.common.errors import InputError
from gele_ray.encoders.batching import padded
from gele_ray.encoders.devices import padded_inputs, upload
from gele_ray.encoders.modules import called_with_tokens, logits_and_loss
from gele_ray.encoders.tokens import padding_id
from gele_ray.encoders.transformer import load_config, load_pretrained, load_tokenizer
from gele_ray.features.pretrained import Pinned

# A config has other things to drop too.
_DROPOUT = re.compile("dropout|pdrop")
_SKIPS_WHOLE_PARTS = re.compile("layer_?drop|token_drop")

Place = tuple[str, ...]  # of a rate: the names of any inner configs, and then its own


def new_classifier(
    folder: Path, classes: int, dropout: float | None, lora: int | None, top_layers: int | None
) -> Any:
    """Loads transformers' own sequence classifier. Only what is to train requires a gradient."""
    from transformers import AutoModelForSequenceClassification

    config = load_config(folder)
    config.num_labels = classes  # the loss is the task's, so the head needs no problem type
    if getattr(config, "pad_token_id", None) is None:  # a decoder finds a text's end by it
        config.pad_token_id = padding_id(load_tokenizer(folder))
    if dropout is not None:
        _set_dropout(config, dropout)
    options = {"config": config, "ignore_mismatched_sizes": True}  # a head for other classes
    network = load_pretrained(AutoModelForSequenceClassification, folder, **options)
    if lora:
        _add_lora(network.base_model, lora)
    if top_layers:
        _freeze_below(network.base_model, top_layers)
    return network


def classifier_logits(network: Any, texts: Sequence[Any], types: Sequence[Any] = ()) -> Tensor:
    """Runs transformers' classifier on one batch of lists of ids, and of pairs' token types."""
    inputs, _ = padded_inputs(network, texts, network.config.pad_token_id)
    if types and getattr(network.config, "type_vocab_size", 0) > 1:  # RoBERTa has only one
        inputs["token_type_ids"] = upload(padded(types, 0)["input_ids"], network.device)
    logits: Tensor = network(**inputs).logits
    return logits


class ClassifierGraph(nn.Module):
    """The classifier as ONNX can hold it, with any adapters folded into their layers.

    With a `tail` it takes whole texts' ids, padded on the right, and keeps both ends of a long
    one, which tokenizer.json cannot.
    """

    def __init__(self, network: Any, max_length: int, tail: int) -> None:
        super().__init__()
        self.network, self.max_length, self.tail = network, max_length, tail
        for layer in network.modules():
            if hasattr(layer, "lora_A"):
                layer.merge()

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        if self.tail:
            places = torch.arange(torch.sym_min(input_ids.shape[1], self.max_length))
            surplus = (attention_mask.sum(dim=1, keepdim=True) - self.max_length).clamp(min=0)
            kept = places + surplus * (places >= self.max_length - self.tail)  # (B, T)
            input_ids, attention_mask = input_ids.gather(1, kept), attention_mask.gather(1, kept)
        logits: Tensor = logits_and_loss(
            called_with_tokens(self.network, input_ids, attention_mask)
        )[0]
        return logits


def layers_of(encoder: Any) -> nn.ModuleList:
    depth = encoder.config.num_hidden_layers
    stacks = [m for m in encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == depth]
    if not stacks:
        raise InputError("top_layers needs a model with a list of layers, and this one has none.")
    return stacks[-1]


def _freeze_below(encoder: Any, top_layers: int) -> None:
    """Freezes the embeddings and all layers but the top ones, so that no gradient goes there."""
    trained = set(layers_of(encoder)[-top_layers:].parameters())
    for name, parameter in encoder.named_parameters():
        if parameter not in trained and "pooler" not in name:
            parameter.requires_grad = False


def _add_lora(encoder: Any, rank: int) -> None:
    """Freezes the encoder and puts an adapter on each of its linear layers."""
    from peft import LoraConfig, inject_adapter_in_model

    layers = {
        name: module
        for name, module in encoder.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and "pooler" not in name
    }
    transposed = any(isinstance(layer, Conv1D) for layer in layers.values())  # as in GPT-2
    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=list(layers), fan_in_fan_out=transposed
    )
    inject_adapter_in_model(config, encoder)
    for name, parameter in encoder.named_parameters():
        if "pooler" in name:  # part of the head, and often not among the pretrained weights
            parameter.requires_grad = True


def _set_dropout(config: Any, rate: float) -> None:
    for place, _ in list(_rates(config)):
        if _is_dropout(place):  # not by setattr, with which MPT's config takes only whole numbers
            vars(reduce(getattr, place[:-1], config))[place[-1]] = rate


def dropout_was_set_otherwise(pinned: Pinned, rate: float) -> bool:
    """Whether this rate once gave another network, so that its runs need other ids.

    It went to every float with "drop" in its name, LayerDrop too. It missed a rate that is written
    as a whole number, and those of inner configs.
    """
    return any(
        _is_dropout(place) != (len(place) == 1 and isinstance(published, float))
        for place, published in _published_rates(pinned).items()
        if published != rate
    )


@cache
def _published_rates(pinned: Pinned) -> dict[Place, float]:
    return dict(_rates(load_config(pinned.folder)))


def _rates(config: Any, within: Place = ()) -> Iterator[tuple[Place, float]]:
    for name, value in config.to_dict().items():
        if "drop" in name and type(value) in (int, float):
            yield (*within, name), value
        elif name in config.sub_configs and value is not None:
            yield from _rates(getattr(config, name), (*within, name))


def _is_dropout(place: Place) -> bool:
    return bool(_DROPOUT.search(place[-1])) and not _SKIPS_WHOLE_PARTS.search(place[-1])
