"""A learned, variable-rate point cloud codec.

Names are imported when first used, so that `pccodec info` and `--help` load neither numpy nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pccodec.errors import (
    BudgetError,
    CorruptStreamError,
    FieldsLeftOutWarning,
    InputError,
    MismatchError,
    OutOfSequenceError,
    PccodecError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from pccodec.api import chunks, decode, decode_batch, encode, encode_archive, encode_batch, truncate, verify
    from pccodec.cloud.points import PointCloud
    from pccodec.collection.recording.recorder import Recorder
    from pccodec.collection.recording.streams import StreamDecoder, StreamEncoder
    from pccodec.collection.sequence import Archive
    from pccodec.decoder.reading import read
    from pccodec.format.describe import info
    from pccodec.io import write
    from pccodec.verification.metrics import compare

__version__ = "3.0.0"
__all__ = [
    "Archive",
    "BudgetError",
    "CorruptStreamError",
    "FieldsLeftOutWarning",
    "InputError",
    "MismatchError",
    "OutOfSequenceError",
    "PccodecError",
    "PointCloud",
    "Recorder",
    "StreamDecoder",
    "StreamEncoder",
    "UnsupportedError",
    "chunks",
    "compare",
    "decode",
    "decode_batch",
    "encode",
    "encode_archive",
    "encode_batch",
    "info",
    "read",
    "truncate",
    "verify",
    "write",
]

_HOMES = {
    "api": ("chunks", "decode", "decode_batch", "encode", "encode_archive", "encode_batch", "truncate", "verify"),
    "cloud.points": ("PointCloud",),
    "format.describe": ("info",),
    "collection.sequence": ("Archive",),
    "decoder.reading": ("read",),
    "io": ("write",),
    "verification.metrics": ("compare",),
    "collection.recording.recorder": ("Recorder",),
    "collection.recording.streams": ("StreamDecoder", "StreamEncoder"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"pccodec.{home}"), name)
    raise AttributeError(f"module 'pccodec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
