"""Makes a user's `from_pretrained(NAME)` read the files that were pinned for that name.

Those are what the run's id hashes, what a node is sent and what an export holds. Hugging Face's own
cache may have other files, or none.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import transformers as hf

from gele_ray.common.errors import InputError
from gele_ray.encoders.transformer import LOCAL, MODEL_OPTIONS, checked_model, loading

FolderOf = Callable[[str], Path]

_NAME_ARGUMENTS = ("pretrained_model_name_or_path", "model_name_or_path")
_OTHER_FILES = {"revision": "main", "subfolder": "", "variant": "", "gguf_file": ""}  # if not these
_folder_of: ContextVar[FolderOf | None] = ContextVar("folder_of", default=None)
_replacing = threading.RLock()


@contextmanager
def loading_from(folder_of: FolderOf, sentence_encoders: bool = False) -> Iterator[None]:
    """Within it, this thread's loaders take each name's files from its folder."""
    owners = [hf.AutoConfig, hf.AutoTokenizer, hf.PretrainedConfig, hf.PreTrainedTokenizerBase]
    owners += [hf.PreTrainedModel, hf.AutoModel.__base__, *hf.AutoModel.__base__.__subclasses__()]
    places = [(owner, "from_pretrained") for owner in owners if "from_pretrained" in vars(owner)]
    if sentence_encoders:
        from sentence_transformers import SentenceTransformer

        places.append((SentenceTransformer, "__init__"))
    with _replacing, _using(folder_of):
        originals = {(owner, name): vars(owner)[name] for owner, name in places}
        try:
            for (owner, name), load in originals.items():
                if isinstance(load, classmethod):
                    setattr(owner, name, classmethod(_redirected(load.__func__, owner)))
                else:
                    setattr(owner, name, _redirected(load, owner))
            yield
        finally:
            for (owner, name), load in originals.items():
                setattr(owner, name, load)


@contextmanager
def _using(folder_of: FolderOf | None) -> Iterator[None]:
    token = _folder_of.set(folder_of)
    try:
        yield
    finally:
        _folder_of.reset(token)


def _redirected(load: Callable[..., Any], owner: type) -> Callable[..., Any]:
    gives_weights = issubclass(owner, hf.PreTrainedModel | hf.AutoModel.__base__)

    def from_its_folder(loader: Any, *arguments: Any, **options: Any) -> Any:
        name = (
            arguments[0]
            if arguments
            else next(filter(None, map(options.get, _NAME_ARGUMENTS)), None)
        )
        if name is None or (folder_of := _folder_of.get()) is None:
            return load(loader, *arguments, **options)
        for option, usual in _OTHER_FILES.items():
            if options.get(option) not in (None, usual):
                raise InputError(
                    f"A module cannot load {name} with {option}={options[option]!r}. Save that "
                    "version with save_pretrained, and use its folder's name."
                )
        arguments = (str(folder_of(str(name))), *arguments[1:])
        options = {k: v for k, v in options.items() if k not in _NAME_ARGUMENTS} | LOCAL
        with _using(None), loading():  # the library's own inner calls have the folder already
            if not gives_weights:
                return load(loader, *arguments, **options)
            usual_options = {} if "torch_dtype" in options else MODEL_OPTIONS
            model, loaded = load(
                loader, *arguments, **usual_options | options | {"output_loading_info": True}
            )
        model = checked_model(model, loaded, uses_decoder=False)
        return (model, loaded) if options.get("output_loading_info") else model

    return from_its_folder
