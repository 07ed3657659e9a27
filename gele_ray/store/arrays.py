"""Named arrays as safetensors, the format of weights and checkpoints."""

import json

import numpy as np

from gele_ray.models.classifier import Arrays


def to_safetensors(arrays: Arrays) -> bytes:
    from safetensors.numpy import save

    return save({name: np.require(array, requirements="C") for name, array in arrays.items()})


def safetensors_parts(arrays: Arrays) -> list[memoryview]:
    """Returns a file's header and then views of the arrays. The library would copy them all."""
    empty = to_safetensors({name: np.empty(0, array.dtype) for name, array in arrays.items()})
    header, views, end = json.loads(empty[8:]), [], 0
    for name, array in arrays.items():
        header[name].update(shape=array.shape, data_offsets=(end, end := end + array.nbytes))
        views.append(np.require(array, requirements="C").reshape(-1).view(np.uint8).data)
    text = json.dumps(header).encode()
    return [memoryview(len(text).to_bytes(8, "little") + text), *views]


def checked_for_safetensors(arrays: Arrays) -> Arrays:
    """Returns the arrays unchanged, or raises if safetensors cannot hold one of their types."""
    to_safetensors({name: np.empty(0, array.dtype) for name, array in arrays.items()})
    return arrays


def from_safetensors(content: bytes) -> Arrays:
    from safetensors.numpy import load

    return load(content)
