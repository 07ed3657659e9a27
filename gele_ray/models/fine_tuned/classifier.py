"""transformers' own sequence classifier, with or without LoRA adapters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification
from transformers.pytorch_utils import Conv1D

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays
from gele_ray.models.fine_tuned.dropout import set_dropout
from gele_ray.models.fine_tuned.settings import FineTuned
from gele_ray.models.hub.loading import load_config, load_pretrained, load_tokenizer, padded_inputs
from gele_ray.models.pieces import pieces
from gele_ray.models.torch_learner import PieceClassifier, PieceLogits, Rows, copy_into, to_arrays
from gele_ray.task.tasks import Task


class FineTunedClassifier(PieceClassifier):
    """Its weights are the parameters that train: with LoRA, only the adapters and the head."""

    network: Any
    scoring_rows = 512

    def __init__(self, model: FineTuned, task: Task, seed: int | None, hardware: Hardware) -> None:
        super().__init__(task, seed, hardware)
        self.model, self.network = model, _network(model, task.classes).to(self.place)
        self.precision = model.precision
        self.trained = {name: p for name, p in self.network.named_parameters() if p.requires_grad}

    def logits_of(self, features: Features) -> PieceLogits:
        ids_of, network = features.numbers("ids"), self.network

        def logits(rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
            texts = [ids_of(row) for row in rows.tolist()]
            lengths = np.array([len(text) for text in texts])
            for places in pieces(lengths, "cpu" if self.place.type == "cpu" else "cuda"):
                piece = [texts[place] for place in places]
                inputs, _ = padded_inputs(network, piece, network.config.pad_token_id)
                with self.autocast():
                    found = network(**inputs).logits
                yield rows[places], found

        return logits

    def merged(self) -> nn.Module:
        """Folds any adapters into their layers, and returns the network with logits as output."""
        for layer in self.network.modules():
            if hasattr(layer, "lora_A"):
                layer.merge()
        return _Logits(self.network)

    def weights(self) -> Arrays:
        return to_arrays(self.trained)

    def load_weights(self, weights: Arrays) -> None:
        copy_into(self.trained, weights)

    def details(self) -> dict[str, Any]:
        trained = sum(parameter.numel() for parameter in self.trained.values())
        return {**super().details(), "trained_parameters": trained}


class _Logits(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.network(input_ids=input_ids, attention_mask=attention_mask).logits
        return logits


def _network(model: FineTuned, classes: int) -> Any:
    assert model.pinned
    folder = model.pinned.folder
    config = load_config(folder)
    config.num_labels = classes  # the loss is the task's, so the head needs no problem type
    if getattr(config, "pad_token_id", None) is None:  # a decoder finds a text's end by it
        tokenizer = load_tokenizer(folder)
        known = tokenizer.pad_token_id, tokenizer.eos_token_id, 0
        config.pad_token_id = next(token for token in known if token is not None)
    if model.dropout is not None:
        set_dropout(config, model.dropout)
    options = {"config": config, "ignore_mismatched_sizes": True}  # a head for other classes
    network = load_pretrained(AutoModelForSequenceClassification, folder, **options)
    if model.lora:
        _add_lora(network.base_model, model.lora)
    if model.top_layers:
        _freeze_below(network.base_model, model.top_layers)
    return network


def _freeze_below(encoder: Any, top_layers: int) -> None:
    """Freezes the embeddings and all layers but the top ones, so that no gradient goes there."""
    depth = encoder.config.num_hidden_layers
    stacks = [m for m in encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == depth]
    if not stacks:
        raise InputError("top_layers needs a model with a list of layers, and this one has none.")
    trained = set(stacks[-1][-top_layers:].parameters())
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
