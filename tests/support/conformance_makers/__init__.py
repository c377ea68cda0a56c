"""What makes the conformance files for all that version 3 adds. tests/make_conformance.py runs them.

A module has a generator for each folder that it adds to. Each is given a scratch folder, and yields names and files.
`valid` adds the options of any further decodings, and `invalid` some words of the refusal. `frames` may give several
files. Where generated clouds would not lead the encoder to a rare choice, the choice is forced.
"""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from support.conformance import VERSION_3

import pccodec
from pccodec.encoder import exact_tile
from pccodec.encoder.exact_tile import ExactEncoder
from pccodec.encoder.scan import encoding
from pccodec.encoder.scan.gridded.trials import LayoutTrial
from pccodec.format.file import open_vpc


def made(name):
    return next(VERSION_3.glob(f"*/{name}.vpc")).read_bytes()


@contextmanager
def altered(owner, name, change):
    """Passes each result of a function or method through `change`."""
    original = getattr(owner, name)
    with patch.object(owner, name, lambda *given, **named: change(original(*given, **named))):
        yield


@contextmanager
def by_model(model, change=None, **changes):
    """Only its search runs, and each fit is changed."""

    def changed(fit):
        assert fit is not None, f"{model.name} does not suit the cloud"
        return replace(change(fit) if change else fit, **changes)

    search = encoding.SEARCHES[model]
    with (
        patch.dict(encoding.SEARCHES, {model: search}, clear=True),
        patch.dict(encoding._AFTER, clear=True),
        altered(search, "fit", changed),
    ):
        yield


def by_way(way):
    """Every other way of the gridded model loses its trial."""
    cell_bits = LayoutTrial.cell_bits

    def rigged(self, *given, **named):
        return cell_bits(self, *given, **named) + 1000 * (self.layout.way != way)

    return patch.object(LayoutTrial, "cell_bits", rigged)


def scan(cloud, **options):
    """A file of scan tiles, or with `fast`, of lanes tiles."""
    with (
        patch.object(ExactEncoder, "_allows_octree", False),
        patch.multiple(exact_tile, encode_listed=lambda *_: None, _fits_loosely=lambda _: False),
    ):
        return pccodec.encode(cloud, **options)


def with_tile(data, parts=None, **changes):
    """Changes the first tile's parts and parameters."""
    file = open_vpc(data).read_whole()
    first, *others = file.tiles
    return replace(file, tiles=[first._replace(tile=replace(first.tile, **changes), **parts or {}), *others]).to_bytes()


def flipped(data, *places):
    """In the lowest bit of each of these bytes."""
    changed = bytearray(data)
    for place in places:
        changed[place] ^= 1
    return bytes(changed)


def zeroed(data, start, count=8):
    """Past mending."""
    return data[:start] + bytes(count) + data[start + count :]
