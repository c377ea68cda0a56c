"""Size and error over a range of rates, from real files."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pccodec.api import encode
from pccodec.errors import BudgetError, naming, positive
from pccodec.verification.metrics import compare, load
from pccodec.work.tasks import PathLike

RATES = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0)


class Trial(NamedTuple):
    bpp: float  # as asked for
    facts: dict[str, Any] | None  # what `compare` says of the file; None if the rate is too low for any
    lowest_bpp: float | None = None  # then, the lowest that works


def sweep(
    points: Any,
    rates: Iterable[float] | None = None,
    *,
    peak: float | None = None,
    columns: Sequence[str] | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    **options: Any,
) -> Iterator[Trial]:
    """Encode, decode and measure at each rate, lowest first. `options` go to `encode`.

    With no `rates`, it takes `RATES` and stops once nothing is left to gain. If they are all too low, as for a
    handful of points, it goes on from the lowest rate that works.
    """
    pending = list(RATES) if rates is None else sorted({positive("bpp", rate) for rate in rates})
    cloud = load(points, device, weights, columns).cloud
    while pending:
        bpp = pending.pop(0)
        try:
            with naming(points):
                data = encode(cloud, bpp, device=device, weights=weights, **options)
        except BudgetError as error:
            yield Trial(bpp, None, error.lowest_bpp)
            if rates is None and bpp == RATES[-1]:
                pending = [error.lowest_bpp * factor for factor in (1, 2, 4)]
            continue
        facts = compare(cloud, data, peak=peak, device=device, weights=weights)
        yield Trial(bpp, facts)
        if rates is None and _is_exact(facts):
            return


def _is_exact(facts: dict[str, Any]) -> bool:
    return not facts["hausdorff"] and all(not any(errors.values()) for errors in facts["fields"].values())
