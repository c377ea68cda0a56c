"""A file for each of many clouds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pccodec.batch import batches
from pccodec.batch.inputs import Input
from pccodec.codec.encoding import Request
from pccodec.codec.work import Work
from pccodec.container.file import Draft
from pccodec.geometry.latents import Latents
from pccodec.models import Networks

if TYPE_CHECKING:
    from pccodec.batch.objects import Object


def encode_inputs(inputs: Sequence[Input], request: Request, work: Work) -> list[bytes]:
    drafts: list[Draft | None] = [None] * len(inputs)
    if request.bpp:
        tasks = [(batch, request, work.networks) for batch in batches(inputs)]
        drafts = [draft for batch in work.map("encoding", _encode_objects, tasks, len(tasks)) for draft in batch]
    rest = [(input, request, work.networks) for input, draft in zip(inputs, drafts) if draft is None]
    alone = work.map("encoding", Input.encode, rest, len(rest))
    return [(draft or next(alone).draft).to_bytes() for draft in drafts]


def _encode_objects(inputs: Sequence[Input], request: Request, networks: Networks) -> list[Draft | None]:
    from pccodec.batch.objects import analyse_objects, errors_of

    objects = analyse_objects(inputs, request, networks)
    tried = {at: own for at, x in enumerate(objects) if x and (own := _nearest_grades(x, request.bpp or 0, networks))}
    trials = [[(draft.tiles[0].tile, latents) for draft, latents in own] for own in tried.values()]
    drafts: list[Draft | None] = [None] * len(inputs)
    for at, errors in zip(tried, errors_of([inputs[at] for at in tried], trials, networks)):
        drafts[at] = tried[at][errors.index(min(errors, key=lambda each: each.distortion))][0]
    return drafts


def _nearest_grades(shape: "Object", bpp: float, networks: Networks) -> list[tuple[Draft, Latents]]:
    """The finest grade that the budget holds whole, and the first that it cuts short."""
    from pccodec.batch.objects import GRADES
    from pccodec.codec.budgeted import budget_of
    from pccodec.policy.fit import cut_to_fit

    fitting = []
    for uncut in (shape.at(grade, networks) for grade in GRADES):
        if not (draft := cut_to_fit(shape.shell, [uncut], budget_of(bpp, shape.tile.points))):
            break
        fitting.append((draft, uncut.latents))
        if uncut.latents.bits()[draft.tiles[0].tile.prefix :].sum() > 8:
            break
    return fitting[-2:]
