"""One budget for a whole archive. Objects pool their bits; each other cloud has a share by its points."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pccodec.container.file import EncodedFile
from pccodec.datasets.archive.pool import Pool
from pccodec.datasets.batch.encoding import encode_each
from pccodec.datasets.batch.inputs import Input
from pccodec.datasets.batch.objects import analyse_objects
from pccodec.errors import BudgetError
from pccodec.models import Networks
from pccodec.pipeline.budgeted import budget_of, lowest_rate
from pccodec.pipeline.encoding import Encoded, Request
from pccodec.pipeline.work import Work

_HEAD_BYTES = 16
_SAVED_BYTES = 3  # by a cloud that has no magic and checksum of its own
_NEARLY_NOTHING = 1e-12  # bpp
_FITTINGS = 3


def share_budget(
    inputs: Sequence[Input],
    request: Request,
    name_bytes: int,
    size_of: Callable[[Sequence[EncodedFile]], int],
    work: Work,
) -> list[Encoded]:
    """`size_of` gives the size of the archive of some drafts."""
    points = work.map_batches("counting", _count, inputs)
    budget = budget_of(request.bpp or 0, max(sum(points), 1))
    rate = max(8 * (budget - name_bytes - _HEAD_BYTES) / max(sum(points), 1), _NEARLY_NOTHING)
    objects = work.map_batches("analysing", analyse_objects, inputs, replace(request, bpp=rate), work.networks)
    pool = Pool([each for each in objects if each], [input for input, each in zip(inputs, objects) if each], work)
    others = [(input, count) for input, count, each in zip(inputs, points, objects) if not each]

    def together(pooled: Sequence[Encoded]) -> list[Encoded]:
        of_pool, of_others = iter(pooled), iter(alone)
        return [next(of_pool if each else of_others) for each in objects]

    def spare(pooled: Sequence[Encoded]) -> int:
        return budget - size_of([cloud.draft for cloud in together(pooled)])

    bare, cut_back = pool.bare(), 0.0
    wanted = [rate * count / 8 + _SAVED_BYTES for _, count in others]
    while True:
        kept = max(1 - cut_back / (sum(wanted) or 1), 0)
        rates = [max(8 * kept * size / max(count, 1), _NEARLY_NOTHING) for size, (_, count) in zip(wanted, others)]
        orders = [(input, replace(request, bpp=bpp)) for (input, _), bpp in zip(others, rates)]
        alone = encode_each(orders, work, _encode_at_least)
        if (left := spare(bare)) >= 0 or not sum(points):
            return together(_spent(pool, left, spare) or bare)
        if not (kept and others):
            raise _too_low(request, budget - left, sum(points), name_bytes)
        cut_back = 3 * cut_back - 1.25 * left  # and more each time, since clouds at their smallest give nothing back


def _count(inputs: Sequence[Input]) -> list[int]:
    return [input.finite_points() for input in inputs]


def _encode_at_least(input: Input, request: Request, networks: Networks) -> Encoded:
    """A cloud whose share is too small gets the least that works, at the others' cost."""
    try:
        return input.encode(request, networks)
    except BudgetError as error:
        return input.encode(replace(request, bpp=error.lowest_bpp), networks)


def _spent(pool: Pool, size: int, spare: Callable[[Sequence[Encoded]], int]) -> list[Encoded] | None:
    """The pool's clouds, with `size` bytes more than when bare. Real archives correct the estimate of their bits."""
    if not pool.objects or size <= 0:
        return None
    room, best, attempts = 8.0 * size, None, 0
    menu = pool.menu(room)
    while room > 0 and (attempts < _FITTINGS or best is None):
        clouds = pool.within(menu, room)
        if (left := spare(clouds)) >= 0 and (best is None or left < best[0]):
            best = left, clouds
        if left == 0:
            break
        attempts += 1
        room += 8 * left * 2 ** max(attempts - _FITTINGS, 0)
    return best[1] if best else None


def _too_low(request: Request, size: int, points: int, name_bytes: int) -> BudgetError:
    lowest = lowest_rate(size, points)
    message = (
        f"{request.bpp:g} bpp is too low for these {points:,} points; the lowest rate that works is {lowest:g} bpp"
    )
    if name_bytes:
        message += f", or {lowest_rate(size - name_bytes, points):g} bpp with `names=False`"
    return BudgetError(message, lowest)
