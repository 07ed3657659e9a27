"""Where GloVe and the original ELMo are published."""

from gele_ray.data.download import Origin, PublishedFiles

_ELMO = "elmo_2x4096_512_2048cnn_2xhighway"
_ELMO_HOME = "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo/2x4096_512_2048cnn_2xhighway"
_GLOVE = {
    "glove.6B": "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
    "glove.42B.300d": "03d5d7fa28e58762ace4b85fb71fe86a345ef0b5ff39f5390c14869da0fc1970",
    "glove.840B.300d": "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
}


def _file(home: str, name: str, sha256: str | None = None, size: int | None = None) -> Origin:
    return Origin(f"{home}/{name}", {name: sha256 and f"sha256:{sha256}"}, size)


VECTORS = {
    name: PublishedFiles(
        name, "glove", [_file("https://nlp.stanford.edu/data", f"{name}.zip", sha)]
    )
    for name, sha in _GLOVE.items()
}
# No checksums are published for these; every array's shape is checked when they are loaded.
ELMO = PublishedFiles(
    "elmo",
    "elmo",
    [
        _file(_ELMO_HOME, f"{_ELMO}_options.json", size=1_000),
        _file(_ELMO_HOME, f"{_ELMO}_weights.hdf5", size=374_400_000),
    ],
)
PUBLISHED = {**VECTORS, "elmo": ELMO}
