"""A file for each of many clouds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from pccodec.container.file import EncodedFile
from pccodec.datasets.batch import SMALL
from pccodec.datasets.batch.inputs import Input
from pccodec.lockstep import in_lockstep
from pccodec.models import Networks
from pccodec.pipeline.encoding import Encoded, Request
from pccodec.pipeline.work import Work
from pccodec.tiles.latents import Latents

if TYPE_CHECKING:
    from pccodec.datasets.batch.objects import Object

Encode = Callable[[Input, Request, Networks], Encoded]
Order = tuple[Input, Request]


def encode_inputs(inputs: Sequence[Input], request: Request, work: Work) -> list[bytes]:
    drafts: list[EncodedFile | None] = [None] * len(inputs)
    if request.bpp:
        drafts = work.map_batches("encoding objects", _encode_objects, inputs, request, work.networks)
    rest = iter(encode_each([(input, request) for input, draft in zip(inputs, drafts) if draft is None], work))
    return [(draft or next(rest).draft).to_bytes() for draft in drafts]


def encode_each(orders: Sequence[Order], work: Work, encode: Encode = Input.encode) -> list[Encoded]:
    """Small clouds with a rate are tasks by the batch, and share the networks' passes. Others are tasks alone."""
    small: list[Encoded | None] = [None] * len(orders)
    if any(request.bpp for _, request in orders):
        small = work.map_batches("encoding small clouds", _encode_small, orders, encode, work.networks)
    rest = [(*order, work.networks) for order, encoded in zip(orders, small) if encoded is None]
    alone = work.map("encoding", encode, rest, len(rest))
    return [encoded or next(alone) for encoded in small]


def _encode_small(orders: Sequence[Order], encode: Encode, networks: Networks) -> list[Encoded | None]:
    def if_small(input: Input, request: Request) -> Encoded | None:
        return encode(input, request, networks) if input.open().count <= SMALL else None

    return in_lockstep(partial(if_small, *order) for order in orders)


def _encode_objects(inputs: Sequence[Input], request: Request, networks: Networks) -> list[EncodedFile | None]:
    from pccodec.datasets.batch.objects import analyse_objects, errors_of

    objects = analyse_objects(inputs, request, networks)
    tried = {
        at: own for at, x in enumerate(objects) if x and (own := _nearest_qualities(x, request.bpp or 0, networks))
    }
    trials = [[(draft.tiles[0].tile, latents) for draft, latents in own] for own in tried.values()]
    drafts: list[EncodedFile | None] = [None] * len(inputs)
    for at, errors in zip(tried, errors_of([inputs[at] for at in tried], trials, networks)):
        drafts[at] = tried[at][errors.index(min(errors, key=lambda each: each.distortion))][0]
    return drafts


def _nearest_qualities(shape: "Object", bpp: float, networks: Networks) -> list[tuple[EncodedFile, Latents]]:
    """The finest quality that the budget holds whole, and the first that it cuts short."""
    from pccodec.datasets.batch.objects import QUALITIES
    from pccodec.pipeline.budgeted import budget_of
    from pccodec.pipeline.rate.fit import cut_to_fit

    fitting = []
    for uncut in (shape.at(quality, networks) for quality in QUALITIES):
        if not (draft := cut_to_fit(shape.head, [uncut], budget_of(bpp, shape.tile.points))):
            break
        fitting.append((draft, uncut.latents))
        if uncut.latents.bits()[draft.tiles[0].tile.prefix :].sum() > 8:
            break
    return fitting[-2:]
