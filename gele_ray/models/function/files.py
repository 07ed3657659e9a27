"""The files of a run's folder, as arrays and back.

The results hold no pickle. So what `torch.save`, `pickle` or `joblib` wrote is stored with skops,
and is written as a pickle again only for the user's `load`.
"""

import pickle
from pathlib import Path, PureWindowsPath
from typing import Any

import joblib
import numpy as np
import torch
from safetensors import torch as safetensors
from torch.utils._pytree import tree_map_only

from gele_ray.common.errors import InputError
from gele_ray.models.classifier import Arrays

SMALL_BYTES = 1 << 20
_PICKLE_SUFFIXES = {".joblib", ".pickle", ".pkl"}  # joblib's may be compressed


def small_files(folder: Path) -> dict[str, bytes]:
    """Those that every run keeps as they are, such as logs and plots."""
    found = {
        n: p.read_bytes() for n, p in _paths(folder).items() if p.stat().st_size <= SMALL_BYTES
    }
    return {name: content for name, content in found.items() if _kind(name, content) == "file"}


def packed(folder: Path) -> tuple[Arrays, list[str]]:
    """Returns the files, by "kind/name", and the names of the pickles that skops cannot hold."""
    arrays, left_out = {}, []
    for name, path in _paths(folder).items():
        kind = _kind(name, content := path.read_bytes())
        try:
            content = content if kind == "file" else _unpickled(path, kind)
            arrays[f"{kind}/{name}"] = np.frombuffer(content, dtype=np.uint8)
        except Exception:  # such as Trainer's training_args.bin, which no `load` may need
            left_out.append(name)
    return arrays, left_out


def unpack(arrays: Arrays, folder: Path) -> None:
    for key in (key for key in arrays if "/" in key):
        (kind, _, name), content = key.partition("/"), arrays[key].tobytes()
        parts = PureWindowsPath(name)  # which takes both kinds of slash
        if parts.anchor or ".." in parts.parts or _kind("", content) != "file":
            raise InputError(f"The model's weights hold a file that no run wrote: {name!r}.")
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if kind == "torch":
            tensors = tree_map_only(bytes, lambda one: safetensors.load(one)[""], _read(content))
            torch.save(tensors, path)
        else:
            path.write_bytes(content if kind == "file" else pickle.dumps(_read(content)))


def _paths(folder: Path) -> dict[str, Path]:
    found = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in found}


def _kind(name: str, content: bytes) -> str:
    if content.startswith(b"PK") and b"/data.pkl" in content[:512]:
        return "torch"
    starts_as_one = content[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
    is_safetensors = content[4:9] == b"\0\0\0\0{"  # its header's length may start alike
    is_pickle = Path(name).suffix in _PICKLE_SUFFIXES or (starts_as_one and not is_safetensors)
    return "pickle" if is_pickle else "file"


def _unpickled(path: Path, kind: str) -> bytes:
    """This process has just written the file, so reading it runs nobody else's code."""
    from skops import io as skops

    def stored(tensor: torch.Tensor) -> bytes:
        return safetensors.save({"": tensor.detach().contiguous()})

    if kind == "pickle":
        return bytes(skops.dumps(joblib.load(path)))
    value = torch.load(path, "cpu", weights_only=True)
    return bytes(skops.dumps(tree_map_only(torch.Tensor, stored, value)))


def _read(content: bytes) -> Any:
    """These come with the user's source, which is about to run: nothing more is trusted."""
    from skops import io as skops

    return skops.loads(content, trusted=skops.get_untrusted_types(data=content))
