"""What makes the conformance files of the version that the encoder writes. tests/make_conformance.py runs them.

Each module's `valid` yields a name, a file, and the options of any further decodings. Where generated clouds would not
lead the encoder to a rare choice, the choice is forced. `invalid` yields a name, a file, and words of its refusal.
"""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import pccodec
from pccodec.encoder import exact_tile
from pccodec.encoder.exact_tile import ExactEncoder


@contextmanager
def altered(owner, name, change):
    """Passes each result of a function or method through `change`."""
    original = getattr(owner, name)
    with patch.object(owner, name, lambda *given, **named: change(original(*given, **named))):
        yield


def with_changes(owner, name, **changes):
    return altered(owner, name, lambda result: result and replace(result, **changes))


def scan(cloud, **options):
    """A file with no octree or listed tile."""
    with (
        patch.object(ExactEncoder, "_allows_octree", False),
        patch.object(exact_tile, "encode_listed", lambda *_: None),
    ):
        return pccodec.encode(cloud, **options)


def both_speeds(name, cloud, **options):
    yield name, scan(cloud, **options)
    yield f"{name}-fast", scan(cloud, fast=True, **options)
