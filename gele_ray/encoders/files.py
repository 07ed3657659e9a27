"""A Hugging Face model's files, from a folder or the Hub. No Python file is ever among them."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from glob import escape
from pathlib import Path, PurePath
from typing import ClassVar

from gele_ray.common import cache, paths
from gele_ray.common.errors import InputError, NoSuchModelError
from gele_ray.common.hashing import digest
from gele_ray.common.terminal import say
from gele_ray.encoders.known_encoders import KNOWN_ENCODERS
from gele_ray.features.pretrained import Source

# What loading reads. A folder's other files, such as a trainer's logs, stay out of run ids.
_SMALL = [
    "config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "bpe.codes",
    "*.model",
]
_WEIGHTS = [["model*.safetensors*"], ["pytorch_model*.bin*"]]  # in order of preference
_TOKENIZERS = ["tokenizer.*", "vocab.*", "*.model", "?*tokenizer_config.json"]
MODULES = "modules.json"  # sentence-transformers' list of an encoder's parts
_SENTENCE_FILES = [
    MODULES,
    "config_sentence_transformers.json",
    "sentence_*_config.json",
    "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
    "[0-9]_*/pytorch_model.bin",
]
# What the parts in that list may keep beside it, and in folders of their own.
_MODULE_FILES = [
    "chat_template.*",
    "additional_chat_templates/*.jinja",
    "*processor_config.json",
    "router_config.json",
    "wordembedding_config.json",
    "*tokenizer_config.json",
]
_MODULE_SUFFIXES = ["json", "txt", "codes", "model", "jinja", "safetensors", "bin"]
_ROUTE_FOLDERS = "*_[0-9]_*"  # of a router, such as query_0_Transformer
_unanswered: set["ModelFiles"] = set()  # the Hub could not be asked for their optional files


def located(encoder: str) -> str:
    """An encoder's absolute path if it is a folder, or else its name on the Hub."""
    folder = paths.resolve(encoder)
    return str(folder) if folder.is_dir() or encoder.startswith((".", "~")) else encoder


@dataclass(frozen=True)
class ModelFiles(Source):
    """The configuration, tokenizer and weights of a model."""

    weights: ClassVar[list[list[str]]] = _WEIGHTS

    name: str  # a Hub name, or an absolute path

    @property
    def title(self) -> str:
        return self.name

    def downloads(self, folder: Path | None) -> list["HubDownload"]:
        is_local = Path(self.name).is_absolute()
        return [] if is_local or self.is_downloaded() else [HubDownload(self)]

    def is_downloaded(self) -> bool:
        return bool(self.found())

    def files(self, folder: Path | None) -> dict[str, Path]:
        if not (found := self.found()):
            raise InputError(
                f"{self.name} is not a Hugging Face model's folder: it needs config.json, the "
                "tokenizer's files and the weights, as save_pretrained writes them. A PEFT adapter "
                "must first be merged into its base model."
            )
        for path in found.values():
            _check_hub_file(path.resolve())
        return found

    def found(self) -> dict[str, Path]:
        """The files that are on this machine. Empty unless they make a whole model."""
        if (folder := self.home()) is None:
            return {}
        weights = next(filter(None, (_matching(folder, kind) for kind in self.weights)), {})
        files = {**_matching(folder, _SMALL), **weights, **_matching(folder, self.extras())}
        return files if self.is_whole(files) else {}

    def home(self) -> Path | None:
        """The model's folder, or its snapshot in Hugging Face's cache if it has one yet."""
        if Path(self.name).is_absolute():
            return Path(self.name)
        known = (self._cached(file) for file in ("config.json", MODULES, "tokenizer_config.json"))
        return next((Path(path).parent for path in known if isinstance(path, str)), None)

    def extras(self) -> list[str]:
        """Patterns of the files that a model may also have."""
        return []

    def is_whole(self, files: Collection[str]) -> bool:
        at_top = [name for name in files if "/" not in name]
        return "config.json" in at_top and _has_tokenizer_and_weights(at_top)

    def fetch_extras(self) -> None:
        """Asks the Hub for the optional files, and remembers their absence."""

    def _cached(self, file: str) -> object:
        """The file's path; None if it is unknown; or a mark that the Hub has no such file."""
        from huggingface_hub import try_to_load_from_cache

        try:
            return try_to_load_from_cache(self.name, file)
        except ValueError:
            raise InputError(
                f"The encoder {self.name!r} is neither a folder nor a hub name."
            ) from None


@dataclass(frozen=True)
class SentenceEncoderFiles(ModelFiles):
    """A model's files, and those in which sentence-transformers keeps its pooling and prompts."""

    def extras(self) -> list[str]:
        if not (parts := self._module_folders()):
            return _SENTENCE_FILES
        folders = [folder for part in parts if part != "." for folder in (part, f"{part}/*")]
        inside = [f"{folder}/*.{suffix}" for folder in folders for suffix in _MODULE_SUFFIXES]
        return [*_SENTENCE_FILES, *_MODULE_FILES, *inside]

    def is_whole(self, files: Collection[str]) -> bool:
        """Enough to tell a download that was cut short, or a bare adapter."""
        if not (parts := self._module_folders()):
            return super().is_whole(files)
        if Path(self.name).is_absolute() and not Path(self.name, "adapter_config.json").exists():
            return True
        first = [name for name in files if fnmatch(PurePath(name).parent.as_posix(), parts[0])]
        return _has_tokenizer_and_weights(first)

    def _module_folders(self) -> list[str]:
        """A pattern for each module's folder. It is "." for one that keeps its files at the top."""
        if (folder := self.home()) is None or not (folder / MODULES).is_file():
            return []
        try:
            modules = json.loads((folder / MODULES).read_bytes())
            places = [(PurePath(module["path"]), str(module["type"])) for module in modules]
        except (ValueError, TypeError, KeyError):
            raise InputError(f"The {MODULES} of {self.name} is not a list of modules.") from None
        patterns = []
        for place, kind in places:
            if place.is_absolute() or ".." in place.parts:
                raise InputError(f"The {MODULES} of {self.name} names a folder outside it.")
            is_top_router = kind.endswith(".Router") and not place.parts
            patterns.append(_ROUTE_FOLDERS if is_top_router else escape(place.as_posix()))
        return patterns

    def is_downloaded(self) -> bool:
        # Another family may have downloaded the encoder alone, which would lose its pooling.
        return super().is_downloaded() and (
            self._cached(MODULES) is not None or self._plain_mark().exists() or self in _unanswered
        )

    def fetch_extras(self) -> None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

        try:
            hf_hub_download(self.name, MODULES)
        except RemoteEntryNotFoundError:  # the Hub's own cache does not note this for every mirror
            with cache.writing(self._plain_mark()) as scratch:
                scratch.write_text(f"{self.name} has no {MODULES}.\n")
        except LocalEntryNotFoundError:  # no connection; the plan names the pooling that is used
            _unanswered.add(self)

    def _plain_mark(self) -> Path:
        """The file that marks this version of the model as a plain encoder."""
        return cache.root() / "pretrained" / f"{digest(self._cached('config.json'))}.plain"


@dataclass(frozen=True)
class TokenizerFiles(ModelFiles):
    """A tokenizer, without any weights that lie beside it."""

    weights: ClassVar[list[list[str]]] = [[]]

    def is_whole(self, files: Collection[str]) -> bool:
        return _has_any(files, _TOKENIZERS)


@dataclass(frozen=True)
class WeightFiles(ModelFiles):
    """A model that may have no tokenizer."""

    def is_whole(self, files: Collection[str]) -> bool:
        return "config.json" in files and _has_any(files, *_WEIGHTS)


@dataclass(frozen=True)
class SeveralModels(Source):
    """The first model's files, and each other's in a folder that has its number, from 1."""

    parts: tuple[ModelFiles, ...]

    @property
    def title(self) -> str:
        return " and ".join(part.title for part in self.parts)

    def downloads(self, folder: Path | None) -> Sequence["HubDownload"]:
        return [download for part in self.parts for download in part.downloads(folder)]

    def files(self, folder: Path | None) -> dict[str, Path]:
        return {
            f"{number}/{name}" if number else name: path
            for number, part in enumerate(self.parts)
            for name, path in part.files(folder).items()
        }


@dataclass(frozen=True)
class HubDownload:
    """Fetches a model into Hugging Face's own cache."""

    source: ModelFiles
    size: int | None = None

    @property
    def name(self) -> str:
        return self.source.name

    def fetch(self) -> None:
        from huggingface_hub import snapshot_download

        if self.source.is_downloaded():  # just now, for another row
            return
        say(f"Downloading {self.name}...")
        reason = "it has no config.json, tokenizer or PyTorch weights"
        try:
            for weights in self.source.weights:
                extras = self.source.extras()
                snapshot_download(self.name, allow_patterns=[*_SMALL, *weights, *extras])
                if self.source.extras() != extras:  # the list of modules has named more
                    snapshot_download(self.name, allow_patterns=self.source.extras())
                if self.source.found():
                    return self.source.fetch_extras()
        except Exception as error:  # the Hub's client has no one base class for its errors
            if _is_unknown_name(error) and self.name not in KNOWN_ENCODERS:
                raise NoSuchModelError(
                    f"Hugging Face has no model {self.name!r} that you may read, and there is no "
                    "such folder. Check the name; a private model needs `hf auth login`."
                ) from None
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"Could not download {self.name} from Hugging Face: {reason}. Check the name, or give "
            "the model a local folder as its encoder."
        )


def _matching(folder: Path, patterns: list[str]) -> dict[str, Path]:
    found = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): path for path in found if path.is_file()}


def _has_tokenizer_and_weights(files: Collection[str]) -> bool:
    return _has_any(files, _TOKENIZERS) and _has_any(files, *_WEIGHTS)


def _has_any(files: Collection[str], *kinds: list[str]) -> bool:
    patterns = [pattern for kind in kinds for pattern in kind]
    return any(fnmatch(PurePath(file).name, pattern) for file in files for pattern in patterns)


def _is_unknown_name(error: BaseException | None) -> bool:
    """Whether the Hub answered, and refused the name. A gated model's name is right."""
    from huggingface_hub.errors import GatedRepoError

    if error is None or isinstance(error, GatedRepoError):
        return False
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status in (401, 403, 404) or _is_unknown_name(error.__cause__)


def _check_hub_file(path: Path) -> None:
    """Checks a large file against its name, a SHA-256, as Hugging Face's cache never does."""
    if (
        path.parent.name == "blobs"
        and len(path.name) == 64
        and cache.file_digest(path) != path.name
    ):
        raise InputError(f"{path} is damaged. Delete it, and it will be downloaded again.")
