"""`pccodec compile`"""

import time
import warnings
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pccodec.cli import options
from pccodec.errors import BudgetError, UnsupportedError, is_installed

if TYPE_CHECKING:
    from pccodec.cloud.points import PointCloud

# Generated clouds of each kind, from tests/make_samples.py. Names that differ only after a dot are a stream's frames.
SAMPLES = Path(__file__).with_name("samples")
_EXACT: list[dict[str, Any]] = [
    {"fast": fast, **promise} for fast in (False, True) for promise in ({}, {"max_error": 0.01}, {"any_order": True})
]
_RATES = 0.2, 8, 100  # for shapes, for lossy fields and for splats


@click.command("compile")
@options.quiet
def compile_ahead(quiet: bool) -> None:
    """Compile every loop now, so that no later run waits."""
    from pccodec.api import decode
    from pccodec.jit.cache import writable_folder

    if (folder := writable_folder()) is None:
        raise UnsupportedError("no folder for compiled code may be written to; name one in NUMBA_CACHE_DIR")
    began = time.perf_counter()
    for _, paths in groupby(sorted(SAMPLES.glob("*.vpc")), lambda path: path.name.partition(".")[0]):
        _use_every_way([decode(path) for path in paths])
    with suppress(ImportError):  # without the extra for PCD
        from pccodec.io.pcd.lzf_variants import compressions

        next(compressions(bytes(8)))
    if not quiet:
        click.echo(f"compiled into {folder}, {time.perf_counter() - began:.0f} s", err=True)


def _use_every_way(frames: list["PointCloud"]) -> None:
    from pccodec.api import decode, encode
    from pccodec.collection.recording.streams import StreamDecoder, StreamEncoder
    from pccodec.verification.metrics import compare

    for request in _EXACT:
        compare(frames[0], decode(encode(frames[0], **request), resolution=1e-3))
        sender, receiver = StreamEncoder(**request), StreamDecoder()
        for frame in frames if len(frames) > 1 else ():
            receiver.decode(sender.encode(frame))
    for bpp in _RATES if is_installed("torch") and is_installed("constriction") else ():
        with suppress(BudgetError), warnings.catch_warnings(action="ignore"):  # of fields that were left out
            decode(encode(frames[0], bpp))
