"""A file for each of many clouds."""

from collections.abc import Callable, Sequence
from itertools import islice

from pccodec.collection.batch.inputs import Input, usual_points
from pccodec.encoder.budget import budget_of
from pccodec.encoder.encoding import Encoded, Request
from pccodec.format.file import EncodedFile
from pccodec.models import Networks
from pccodec.work.tasks import Work

Encode = Callable[[Input, Request, Networks], Encoded]
Order = tuple[Input, Request]


def encode_inputs(inputs: Sequence[Input], request: Request, work: Work) -> list[Encoded]:
    files: list[EncodedFile | None] = [None] * len(inputs)
    if request.bpp and not request.best:
        files = work.map_batches("encoding objects", _encode_objects, inputs, request, work.networks)
    rest = iter(encode_each([(input, request) for input, file in zip(inputs, files) if file is None], work))
    return [Encoded(file, []) if file else next(rest) for file in files]


def encode_each(orders: Sequence[Order], work: Work, encode: Encode = Input.encode) -> list[Encoded]:
    if not any(request.bpp for _, request in orders):
        work = work.for_files(usual_points([input for input, _ in orders]))
    return list(work.map("encoding", encode, [(*order, work.networks) for order in orders], len(orders)))


def _encode_objects(inputs: Sequence[Input], request: Request, networks: Networks) -> list[EncodedFile | None]:
    """Each object takes the better of its two likeliest quality levels."""
    from pccodec.collection.batch.objects import analyse_objects, errors_of

    tried = {}
    for at, each in enumerate(analyse_objects(inputs, request, networks)):
        if each:
            budget = budget_of(request.bpp or 0, each.shape.tile.points)
            if candidates := list(islice(each.shape.candidates(each.head, budget, networks), 2)):
                tried[at] = candidates
    trials = [[candidate.shape for candidate in own] for own in tried.values()]
    files: list[EncodedFile | None] = [None] * len(inputs)
    for at, errors in zip(tried, errors_of([inputs[at] for at in tried], trials, networks)):
        files[at] = tried[at][errors.index(min(errors, key=lambda each: each.distortion))].file
    return files
