"""Size and error over a range of rates, from real files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from pccodec.api import encode
from pccodec.errors import BudgetError, naming, positive
from pccodec.verification.loading import Loaded
from pccodec.verification.metrics import measure
from pccodec.verification.named_clouds import ReadOptions, name_of, named_clouds
from pccodec.verification.table import Row, as_csv, csv_output, mean_of, problem_of
from pccodec.work.tasks import PathLike

RATES = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0)


class Trial(NamedTuple):
    bpp: float  # as asked for
    facts: dict[str, Any] | None  # what `compare` says of the file; None if there is none
    lowest_bpp: float | None = None  # if the rate is too low for any file, the lowest that works
    name: str | None = None  # of a cloud in a folder or an archive
    problem: str | None = None  # why that cloud could not be read or coded


def sweep(
    points: Any,
    rates: Iterable[float] | None = None,
    *,
    peak: float | None = None,
    columns: Sequence[str] | None = None,
    exclude: str | Iterable[str] = (),
    device: object = "auto",
    weights: PathLike | None = None,
    **options: Any,
) -> Iterator[Trial]:
    """Encode, decode and measure at each rate, lowest first. `options` go to `encode`.

    With no `rates`, it takes `RATES` and stops once nothing is left to gain. If they are all too low, as for a
    handful of points, it goes on from the lowest rate that works.
    Each cloud of a folder, an archive or a mapping is coded alone, in turn, and at every rate.
    """
    pending = list(RATES) if rates is None else sorted({positive("bpp", rate) for rate in rates})
    peak, reading = None if peak is None else positive("peak", peak), ReadOptions(device, weights, columns, exclude)

    def tried(original: Loaded, bpp: float) -> Trial:
        try:
            data = encode(original.cloud, bpp, device=device, weights=weights, **options)
        except BudgetError as error:
            return Trial(bpp, None, error.lowest_bpp)
        return Trial(bpp, measure(Loaded(original.cloud), reading.load(data), peak))

    if many := named_clouds(points, reading):
        for name, loader in many.loaders.items():
            yield from _trials_of(name, loader, pending, tried)
        return
    original = reading.load(points)
    while pending:
        with naming(points):
            trial = tried(original, pending.pop(0))
        yield trial
        if rates is None and trial.facts and _is_exact(trial.facts):
            return
        if rates is None and trial.lowest_bpp and trial.bpp == RATES[-1]:
            pending = [trial.lowest_bpp * factor for factor in (1, 2, 4)]


def _trials_of(
    name: str, loader: Callable[[], Loaded], rates: Sequence[float], tried: Callable[[Loaded, float], Trial]
) -> Iterator[Trial]:
    loader = cache(loader)
    for bpp in rates:
        try:
            trial = tried(loader(), bpp)
        except Exception as error:
            trial = Trial(bpp, None, problem=problem_of(error))
        yield trial._replace(name=name)


def sweep_table(
    points: Any, rates: Iterable[float] | None = None, *, csv: PathLike | None = None, **options: Any
) -> dict[str, list[Row]]:
    """A whole `sweep`: `clouds` has a row for each cloud and rate, and `means` one for each rate.

    `csv` is a path to write them to.
    """
    with csv_output(csv, [points]) as file:
        table = tabulated(sweep(points, rates, **options), points)
        if file:
            file.write(as_csv(table["clouds"], table["means"]))
    return table


def tabulated(trials: Iterable[Trial], source: Any) -> dict[str, list[Row]]:
    rows = [{"name": each.name or name_of(source), "asked_bpp": each.bpp, **_outcome(each)} for each in trials]
    rates = sorted({row["asked_bpp"] for row in rows if "problem" not in row})
    means = [{"asked_bpp": bpp, **mean_of(row for row in rows if row["asked_bpp"] == bpp)} for bpp in rates]
    return {"clouds": rows, "means": means}


def _outcome(trial: Trial) -> Row:
    if trial.lowest_bpp:
        return {"problem": f"the lowest rate that works is {trial.lowest_bpp:g}", "lowest_bpp": trial.lowest_bpp}
    return trial.facts or {"problem": trial.problem}


def _is_exact(facts: dict[str, Any]) -> bool:
    return not facts["hausdorff"] and all(not any(errors.values()) for errors in facts["fields"].values())
