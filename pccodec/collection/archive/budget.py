"""One budget for a whole archive. Objects pool their bits; each other cloud has a share by its points."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pccodec.collection.archive.pool import Pool
from pccodec.collection.batch.encoding import encode_each
from pccodec.collection.batch.inputs import Input
from pccodec.collection.batch.objects import analyse_objects
from pccodec.encoder.budget import Attempt, budget_of, lowest_rate, search_budget
from pccodec.encoder.encoding import Encoded, Request
from pccodec.errors import BudgetError
from pccodec.models import Networks
from pccodec.work.tasks import Work

_HEAD_BYTES = 16
_SAVED_BYTES = 3  # by a cloud that has no magic and checksum of its own
_NEARLY_NOTHING = 1e-12  # bpp
_FITTINGS = 3  # real archives that correct the estimate of the objects' bits


def share_budget(
    inputs: Sequence[Input],
    request: Request,
    name_bytes: int,
    size_of: Callable[[Sequence[Encoded]], int],
    work: Work,
) -> list[Encoded]:
    """`size_of` gives the size of the archive of some files."""
    points: list[int] = work.map_batches("counting", _count, inputs)
    budget = budget_of(request.bpp or 0, max(sum(points), 1))
    rate = max(8 * (budget - name_bytes - _HEAD_BYTES) / max(sum(points), 1), _NEARLY_NOTHING)
    objects = work.map_batches("analysing", analyse_objects, inputs, replace(request, bpp=rate), work.networks)
    pool = Pool([each for each in objects if each], [input for input, each in zip(inputs, objects) if each], work)
    others = [(input, count) for input, count, each in zip(inputs, points, objects) if not each]

    wanted, bare = [rate * count / 8 + _SAVED_BYTES for _, count in others], pool.bare()

    def archive(pooled: Sequence[Encoded], alone: Sequence[Encoded]) -> tuple[list[Encoded], int]:
        """The clouds in order, and the bytes that they leave."""
        of_pool, of_others = iter(pooled), iter(alone)
        clouds = [next(of_pool if each else of_others) for each in objects]
        return clouds, budget - size_of(clouds)

    def others_within(size: float) -> Attempt[list[Encoded]]:
        rates = [8 * size * own / sum(wanted) / max(count, 1) for own, (_, count) in zip(wanted, others)]
        orders = [(input, replace(request, bpp=max(bpp, _NEARLY_NOTHING))) for (input, _), bpp in zip(others, rates)]
        spare = archive(bare, alone := encode_each(orders, work, _encode_at_least))[1]
        # Steps grow, since clouds at their smallest give nothing back.
        return Attempt(alone, spare, 1.25 * spare - 2 * (sum(wanted) - size), not any(points))

    alone, left, *_ = search_budget(others_within, sum(wanted), least=0)
    if left < 0 < sum(points):
        raise _too_low(request, budget - int(left), sum(points), name_bytes)
    if not pool.objects or left <= 0:
        return archive(bare, alone)[0]

    def fitted(within: Callable[[float], list[Encoded]], bits: float, least: float) -> list[Encoded] | None:
        def attempt(bits: float) -> Attempt[list[Encoded]]:
            spare = archive(pooled := within(bits), alone)[1]
            return Attempt(pooled, spare, 8 * spare, spare == 0)

        return found.result if (found := search_budget(attempt, bits, _FITTINGS, least)).spare >= 0 else None

    pooled = fitted(partial(pool.within, pool.menu(8 * left)), 8 * left, 0) or bare
    if request.best:
        pooled = fitted(pool.refinements(pooled).within, 8 * archive(pooled, alone)[1], -8 * left) or pooled
    return archive(pooled, alone)[0]


def _count(inputs: Sequence[Input]) -> list[int]:
    return [input.finite_points() for input in inputs]


def _encode_at_least(input: Input, request: Request, networks: Networks) -> Encoded:
    """A cloud whose share is too small gets the least that works, at the others' cost."""
    try:
        return input.encode(request, networks)
    except BudgetError as error:
        return input.encode(replace(request, bpp=error.lowest_bpp), networks)


def _too_low(request: Request, size: int, points: int, name_bytes: int) -> BudgetError:
    lowest = lowest_rate(size, points)
    message = (
        f"{request.bpp:g} bpp is too low for these {points:,} points; the lowest rate that works is {lowest:g} bpp"
    )
    if name_bytes:
        message += f", or {lowest_rate(size - name_bytes, points):g} bpp with `names=False`"
    return BudgetError(message, lowest)
