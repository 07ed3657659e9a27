"""ELMo's official `options.json` and `weights.hdf5`: where they are, and what they must hold."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gele_ray.common.errors import InputError, UnavailableError, require_extra
from gele_ray.data.download import Download
from gele_ray.features.pretrained import ELMO, Source

CHARACTERS = 261  # 256 bytes and five marks; the options count a row for padding too


@dataclass(frozen=True)
class ElmoFiles(Source):
    weights: str | None

    @property
    def title(self) -> str:
        return self.weights or "elmo"

    def downloads(self, folder: Path | None) -> list[Download]:
        try:
            require_extra("elmo", "ELMo")
        except InputError as error:  # the study's other rows can still run
            raise UnavailableError(str(error)) from None
        return [] if self._own_folder(folder) else ELMO.downloads(folder)

    def files(self, folder: Path | None) -> dict[str, Path]:
        home = self._own_folder(folder) or ELMO.paths(folder)[0].parent
        found = {name: sorted(home.glob(f"*{name}")) for name in ("options.json", "weights.hdf5")}
        for name, paths in found.items():
            if len(paths) != 1:
                raise InputError(
                    f"{home} must hold one file whose name ends in {name}; it has {len(paths)}."
                )
        return {name: path for name, (path,) in found.items()}

    def _own_folder(self, folder: Path | None) -> Path | None:
        if self.weights is not None:
            return Path(self.weights)
        return folder / "elmo" if folder and any((folder / "elmo").glob("*weights.hdf5")) else None


@dataclass(frozen=True)
class ElmoOptions:
    character_width: int
    token_characters: int
    filters: tuple[tuple[int, int], ...]  # window, count
    activation: str
    highways: int
    layers: int
    cell_size: int
    projection: int
    cell_clip: float | None
    projection_clip: float | None
    skip: bool

    @classmethod
    def read(cls, path: Path) -> "ElmoOptions":
        try:
            options = json.loads(path.read_bytes())
            cnn, lstm = options["char_cnn"], options["lstm"]
            return cls(
                character_width=int(cnn["embedding"]["dim"]),
                token_characters=int(cnn["max_characters_per_token"]),
                filters=tuple((int(window), int(count)) for window, count in cnn["filters"]),
                activation={"relu": "relu", "tanh": "tanh"}[cnn["activation"]],
                highways=int(cnn["n_highway"]),
                layers=int(lstm["n_layers"]),
                cell_size=int(lstm["dim"]),
                projection=int(lstm["projection_dim"]),
                cell_clip=lstm.get("cell_clip"),
                projection_clip=lstm.get("proj_clip"),
                skip=bool(lstm["use_skip_connections"]),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path.resolve()} is not ELMo's options.json ({type(error).__name__}: {error})."
            ) from None

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every array of the HDF5 file. Each matrix is used as `x @ W`."""
        e, total = self.character_width, sum(count for _, count in self.filters)
        p, h = self.projection, self.cell_size
        shapes: dict[str, tuple[int, ...]] = {"char_embed": (CHARACTERS, e)}
        for i, (window, count) in enumerate(self.filters):
            shapes |= {f"CNN/W_cnn_{i}": (1, window, e, count), f"CNN/b_cnn_{i}": (count,)}
        for k in range(self.highways):
            for part in ("carry", "transform"):
                shapes[f"CNN_high_{k}/W_{part}"] = (total, total)
                shapes[f"CNN_high_{k}/b_{part}"] = (total,)
        shapes |= {"CNN_proj/W_proj": (total, p), "CNN_proj/b_proj": (p,)}
        for direction in (0, 1):
            for layer in range(self.layers):
                cell = cell_name(direction, layer)
                shapes |= {
                    f"{cell}/W_0": (2 * p, 4 * h),
                    f"{cell}/B": (4 * h,),
                    f"{cell}/W_P_0": (h, p),
                }
        return shapes


def cell_name(direction: int, layer: int) -> str:
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"


@cache
def checked_options(folder: Path) -> ElmoOptions:
    require_extra("elmo", "ELMo")
    import h5py

    options, path = ElmoOptions.read(folder / "options.json"), (folder / "weights.hdf5").resolve()
    try:
        with h5py.File(path) as file:
            for name, shape in options.shapes().items():
                found = getattr(file.get(name), "shape", "missing")
                if found != shape:
                    raise InputError(
                        f"{path} does not fit its options.json: {name} is {found}, not {shape}."
                    )
    except OSError:
        raise InputError(f"{path} is cut short, or no HDF5 file. Get a new copy.") from None
    return options
