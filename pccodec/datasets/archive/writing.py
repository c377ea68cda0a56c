"""From many clouds and a request to an archive."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from pccodec.container.names import pack_names
from pccodec.datasets.archive.folders import clouds_in
from pccodec.datasets.archive.packing import pack
from pccodec.datasets.batch.encoding import encode_each
from pccodec.datasets.batch.inputs import Input
from pccodec.errors import InputError
from pccodec.pipeline.encoding import Request
from pccodec.pipeline.left_out import names_fields
from pccodec.pipeline.work import Work


class Written(NamedTuple):
    data: bytes
    points: int
    notes: list[str]


def listed(clouds: str | os.PathLike[str] | Iterable[Any]) -> tuple[list[str] | None, list[Input]]:
    """The names, if there are any, and the clouds."""
    if isinstance(clouds, str | os.PathLike):
        clouds = clouds_in(clouds).files
    if isinstance(clouds, Mapping):
        return list(clouds), [Input.of(cloud, str(name)) for name, cloud in clouds.items()]
    return None, [Input.of(cloud, f"cloud {index}") for index, cloud in enumerate(clouds)]


def encode_clouds(inputs: Sequence[Input], names: Sequence[str] | None, request: Request, work: Work) -> Written:
    if not inputs:
        raise InputError("an archive needs at least one cloud")
    packed_names = pack_names(names) if names else b""
    packer = partial(pack, promise=request.promise, names=packed_names, networks=work.networks)
    if request.bpp:
        from pccodec.datasets.archive.budget import share_budget  # imports torch, which the other promises may not need

        clouds = share_budget(inputs, request, len(packed_names), lambda files: len(packer(files)), work)
    else:
        clouds = encode_each([(input, request) for input in inputs], work)
    notes = tallied(note for cloud in clouds for note in cloud.notes)
    return Written(packer([cloud.file for cloud in clouds]), sum(cloud.file.points for cloud in clouds), notes)


def tallied(notes: Iterable[str]) -> list[str]:
    """The commonest of the clouds' notes, for one line."""
    counts = Counter(notes)
    first = sorted(counts.most_common(), key=lambda each: not names_fields(each[0]))[:4]
    shown = [f"{note} in {count:,} cloud{'s' * (count > 1)}" for note, count in first]
    return shown + [f"{len(counts) - len(shown):,} more such notes"] * (len(counts) > len(shown))
