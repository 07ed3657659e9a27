"""Loads a sentence encoder with sentence-transformers, and asks the library what it is like."""

from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gele_ray.common.cache import read_json, root, write_json
from gele_ray.common.errors import InputError
from gele_ray.common.loaded import loaded_once
from gele_ray.features.pretrained import Pinned
from gele_ray.models.hub.config import Architecture, json_file
from gele_ray.models.hub.files import MODULES

_PROBE_TEXT = "The film was long, but I would watch it again."


@dataclass(frozen=True)
class EncoderFacts:
    """`architecture` is None for an encoder with no transformer, such as static embeddings."""

    width: int
    architecture: Architecture | None
    max_length: int | None
    prompts: dict[str, str]
    default_prompt_name: str | None = None


def facts_of(pinned: Pinned) -> EncoderFacts:
    if MODULES in pinned.names:
        return _remembered_facts(root(), pinned, pinned.origin)
    architecture = Architecture.of(pinned)  # a plain encoder, which need not be loaded for this
    max_length = json_file(pinned, "sentence_bert_config.json").get("max_seq_length")
    max_length = max_length or json_file(pinned, "tokenizer_config.json").get("model_max_length")
    published = json_file(pinned, "config_sentence_transformers.json")
    prompts = published.get("prompts") or {}, published.get("default_prompt_name")
    return EncoderFacts(architecture.width, architecture, max_length, *prompts)


@cache
def _remembered_facts(cache_root: Path, pinned: Pinned, origin: str) -> EncoderFacts:
    memo = cache_root / "digests" / f"encoder-facts-{pinned.key}"
    if (found := read_json(memo)) is None:
        write_json(memo, found := asdict(_ask(pinned)))
    sizes = found["architecture"]
    architecture = sizes and replace(Architecture(**sizes), origin=origin)
    return replace(EncoderFacts(**found), architecture=architecture)


def _ask(pinned: Pinned) -> EncoderFacts:
    # On the meta device a transformer takes no memory, of which the driver may have little.
    encoder = _load(pinned.folder, device_map="meta")
    facts = EncoderFacts(
        encoder.get_embedding_dimension(), None, None, encoder.prompts, encoder.default_prompt_name
    )
    if not (transformers := transformers_in(encoder)):
        return facts
    config, max_length = transformers[0].config.get_text_config(), transformers[0].max_seq_length
    architecture = Architecture.of_config(config.to_dict(), pinned.origin)
    return replace(facts, architecture=architecture, max_length=max_length)


@loaded_once
def load_encoder(folder: Path) -> Any:
    """Returns the encoder that all of this process shares. Nothing may train it."""
    return new_encoder(folder)


def new_encoder(folder: Path) -> Any:
    from gele_ray.models.products import speed_up_linear_layers

    # The library fills in missing weights at random, and then two loads give other vectors.
    first = _usable(folder, seed=1).encode(_PROBE_TEXT, show_progress_bar=False)
    encoder = _usable(folder, seed=2)
    if not np.allclose(first, encoder.encode(_PROBE_TEXT, show_progress_bar=False), atol=1e-5):
        raise InputError("The encoder's weights do not fit its config.json: arrays are missing.")
    speed_up_linear_layers(encoder)
    return encoder


def transformers_in(encoder: Any) -> list[Any]:
    """Its modules that are transformers: none in static embeddings, and several under a router."""
    from sentence_transformers.sentence_transformer.modules import Transformer

    return [module for module in encoder.modules() if isinstance(module, Transformer)]


def _usable(folder: Path, seed: int) -> Any:
    import torch
    from sentence_transformers.sentence_transformer.modules import Pooling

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
    from sentence_transformers import SentenceTransformer

    from gele_ray.models.hub.loading import LOCAL, MODEL_OPTIONS, loading

    with loading():
        return SentenceTransformer(
            str(folder),
            device=None if device_map else "cpu",
            model_kwargs={**MODEL_OPTIONS, "device_map": device_map},
            **LOCAL,
        )
