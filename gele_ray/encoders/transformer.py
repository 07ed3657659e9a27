"""Loads a Hugging Face model from its pinned files, without the network or any code of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer, logging

from gele_ray.common.errors import InputError
from gele_ray.common.loaded import loaded_once
from gele_ray.encoders.products import speed_up_linear_layers

# With `use_kernels`, transformers would fetch GPU code from the Hub at the first training step.
LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
MODEL_OPTIONS: dict[str, Any] = {"dtype": torch.float32, "use_kernels": False}


@contextmanager
def loading() -> Iterator[None]:
    """Turns the library's errors into ours, and hides its report of heads left out or added."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except MemoryError:  # which is no fault of the encoder
        raise
    except Exception as error:  # the library has no one base class for its errors
        if "trust_remote_code" in str(error):  # both libraries name the option that they lack
            raise InputError(
                "transformers cannot load the encoder without code of its own, and gele-ray never "
                "runs code from the Hub. Choose another encoder."
            ) from error
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"transformers cannot load the encoder: {reason}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_config(folder: Path) -> Any:
    with loading():
        return AutoConfig.from_pretrained(folder, **LOCAL)


@loaded_once
def load_tokenizer(folder: Path) -> Any:
    with loading():
        return AutoTokenizer.from_pretrained(folder, **LOCAL)


def has_both_halves(model: Any) -> bool:
    """Whether it is an encoder and a decoder. The config denies it where only one was saved."""
    return hasattr(model, "encoder") and hasattr(model, "decoder")


def load_pretrained(
    auto_class: Any, folder: Path, uses_decoder: bool = True, **options: Any
) -> Any:
    with loading():
        model, loaded = auto_class.from_pretrained(
            folder, output_loading_info=True, **LOCAL, **MODEL_OPTIONS, **options
        )
    return checked_model(model, loaded, uses_decoder)


def checked_model(model: Any, loaded: dict[str, Any], uses_decoder: bool) -> Any:
    """Refuses weights that leave a part that is used random. A task's head may be new."""
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    new = [*loaded["missing_keys"], *(key for key, *_ in loaded["mismatched_keys"])]
    missing = sorted(key for key in new if key.startswith(prefix) and "pooler" not in key)
    if has_both_halves(model.base_model) and all(
        key.startswith(f"{prefix}decoder.") for key in missing
    ):
        if missing and uses_decoder:  # as in sentence-t5 and gtr
            raise InputError(
                "This model is published without its decoder, which transformers' classifier for "
                "it needs. Use it with Embeddings, or with Transformer(fine_tune=True)."
            )
    elif missing:
        raise InputError(
            f"The encoder's weights do not fit its config.json: {len(missing)} arrays are "
            f"missing, such as {missing[0]}."
        )
    model.config.use_cache = False
    speed_up_linear_layers(model)
    return model
