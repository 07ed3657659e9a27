"""The settings of `Gele`, from which the network is built."""

from dataclasses import dataclass
from typing import Literal

from gele_ray.common import paths
from gele_ray.common.errors import InputError
from gele_ray.features.pretrained import VECTORS
from gele_ray.models.contract import Model
from gele_ray.models.settings import setting
from gele_ray.models.source.code import Code
from gele_ray.task.tasks import ClassWeight


@dataclass(frozen=True, kw_only=True)
class GeleSettings(Model):
    encoder1: Literal["cnn", "rnn", "attention"] | Code | None = None
    encoder2: Literal["cnn", "drnn"] | Code = "cnn"
    mode: Literal["same", "attend", "concat"] = "same"

    vocabulary: int | None = setting(None, least=3)
    max_length: int | None = setting(None, least=1)
    word_dim: int | None = setting(None, least=1)
    vectors: str | None = setting(None, locates=True)
    filters: int = setting(128, least=1)
    encoder1_widths: tuple[int, ...] = setting((3, 5, 7), least=1)
    widths: tuple[int, ...] = setting((3, 5, 7), least=1)
    rnn_size: int = setting(128, least=1)
    drnn_size: int = setting(300, least=1)
    window: int | None = setting(None, least=1)
    attention_pooling: Literal["max", "sum"] = "max"
    head: Literal["linear", "deep"] = "linear"

    lr: float = setting(1.0, above=0)
    dropout: float = setting(0.2, least=0, below=1)
    weight_decay: float | None = setting(None, least=0)
    clip: float = setting(5.0, above=0)
    batch_size: int | None = setting(None, least=2)
    max_epochs: int = setting(15, least=1)
    check_every: int = setting(2000, least=1)
    patience: int = setting(10, least=1)
    precision: Literal["float32", "bf16"] = setting("float32", added_later=True)
    class_weight: ClassWeight = setting(None, added_later=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vectors is not None and self.vectors not in VECTORS:
            object.__setattr__(self, "vectors", str(paths.resolve(self.vectors)))
        if self.precision == "bf16" and self.has_own_encoder:
            raise InputError("Gele's precision must be 'float32' with an encoder of your own.")
        for name in ("widths", "encoder1_widths"):
            if any(width % 2 == 0 for width in getattr(self, name)):
                raise InputError(
                    f"Gele's {name} must be odd, as windows are centred, not {getattr(self, name)}."
                )

    @property
    def name(self) -> str:
        """The paper's name for this variant, such as RNN-CNN-S."""
        first, second = (
            encoder.title
            if isinstance(encoder, Code)
            else str(encoder).upper().replace("ATTENTION", "Attention")
            for encoder in (self.encoder1, self.encoder2)
        )
        return second if self.encoder1 is None else f"{first}-{second}-{self.mode[0].upper()}"

    @property
    def guided(self) -> bool:
        return self.encoder1 is not None and self.mode != "concat"

    @property
    def d(self) -> int:
        """The word width, once it is resolved."""
        assert self.word_dim
        return self.word_dim

    def unused_settings(self) -> set[str]:
        used = {
            "mode": self.encoder1 is not None,
            "filters": "cnn" in (self.encoder1, self.encoder2),
            "encoder1_widths": self.encoder1 == "cnn",
            "rnn_size": self.encoder1 in ("rnn", "attention"),
            "attention_pooling": self.encoder1 == "attention",
            "widths": self.encoder2 == "cnn",
            "drnn_size": self.encoder2 == "drnn",
            "window": self.encoder2 == "drnn",
        }
        return {name for name, is_used in used.items() if not is_used}

    @property
    def has_own_encoder(self) -> bool:
        return bool(self.codes().keys() & {"encoder1", "encoder2"})
