"""Measures of many clouds: a row for each, their means, and both as CSV.

A row has a `name`, then what `compare` says of that cloud, or else a `problem`.
"""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, BinaryIO

from pccodec.collection.folders import has_suffix
from pccodec.errors import InputError, PccodecError, is_out_of_memory
from pccodec.io import READ_SUFFIXES
from pccodec.io.atomic import replacing
from pccodec.work.tasks import PathLike

Row = dict[str, Any]
_MEAN = "mean"
_UNMEASURED = ("name", "asked_bpp", "problem", "lowest_bpp", "paired", "fields")
_NO_EXPONENTS = [suffix for suffix in (*READ_SUFFIXES, ".vpc") if suffix != ".e57"]  # 1.e57 is a number
_DATE_OR_TRUTH = re.compile(r"true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-\d ,./]+", re.I)


def problem_of(error: Exception) -> str:
    """Why one cloud could not be measured. Any other error is a fault of ours, and is raised again."""
    if isinstance(error, PccodecError):
        return str(error)
    if is_out_of_memory(error):
        return "out of memory"
    raise error


def mean_of(rows: Iterable[Row]) -> Row:
    """Each measure's mean, with every cloud counted once. `fewer` has the count of any that not all `clouds` give.

    An exact cloud has no finite PSNR, so it is left out of that mean, which is None only if they all are exact.
    """
    measured = [_measures(row) for row in rows if "problem" not in row]
    mean: Row = {"clouds": len(measured)}
    fewer = {}
    for key in dict.fromkeys(key for each in measured for key in each):
        known = [each[key] for each in measured if key in each]
        finite = [value for value in known if value < math.inf]
        mean[key] = fmean(finite) if finite else None
        if len(finite or known) < len(measured):
            fewer[key] = len(finite or known)
    return mean | {"fewer": fewer}


def _measures(row: Row) -> dict[str, float]:
    """Flat, and with infinity for an exact PSNR. A field's name comes last, where no spreadsheet acts on it."""
    exact = {key: math.inf for key in row if key == "y_psnr" or (key.endswith("_psnr") and row["peak"])}
    own = {key: exact.get(key) if value is None else value for key, value in row.items() if key not in _UNMEASURED}
    fields = {f"{key}:{name}": value for name, errors in row.get("fields", {}).items() for key, value in errors.items()}
    return {key: value for key, value in (own | fields).items() if value is not None}


def as_csv(rows: Sequence[Row], means: Sequence[Row]) -> bytes:
    lines = [_start(row, row["name"], row.get("problem")) | _measures(row) for row in rows]
    for mean in means:
        fewer = "".join(f"; {key} of {count}" for key, count in mean["fewer"].items())
        values = {key: math.inf if x is None else x for key, x in mean.items() if key not in ("clouds", "fewer")}
        lines.append(_start(mean, _MEAN, f"of {mean['clouds']} cloud{'s' * (mean['clouds'] != 1)}{fewer}") | values)
    columns = sorted(dict.fromkeys(key for line in lines for key in line), key=lambda key: (key == "note", ":" in key))
    writer = csv.DictWriter(text := io.StringIO(), columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(lines)
    # Excel takes a file for UTF-8 only if it starts with the mark.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "backslashreplace")


def _start(row: Row, name: str, note: str | None) -> Row:
    rate = {"asked_bpp": row["asked_bpp"]} if "asked_bpp" in row else {}
    return {"name": _as_text(name), **rate, "note": note and _as_text(note)}


def _as_text(name: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula, a number, a date or a truth value."""
    is_file = name[:1].isalnum() and has_suffix(name, _NO_EXPONENTS)
    return name if is_file or (name[:1].isalpha() and not _DATE_OR_TRUTH.fullmatch(name)) else f"'{name}"


def refuse_replacing_any(target: PathLike, sources: Iterable[object]) -> None:
    """A CSV file in one of the folders is among its clouds."""
    for source in sources if Path(target).is_file() else ():
        if isinstance(source, str | os.PathLike) and Path(target).resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"{target}: the table would replace an input; write it outside {source}")


@contextmanager
def csv_output(target: PathLike | None, sources: Iterable[object]) -> Iterator[BinaryIO | None]:
    """Open this before the work starts, so that a refusal comes at once."""
    if target is None:
        yield None
        return
    refuse_replacing_any(target, sources)
    with replacing(target, overwrite=True) as file:
        yield file
